"""Judges requests by Google's discovery documents. It shares nothing with the code that makes them.

discovery.py FOLDER cases      prints a case for every resource that can be read and created
discovery.py FOLDER judge      reads those cases back, each with its requests, and prints the tally
discovery.py FOLDER iam-cases  prints a case for every collection that has getIamPolicy
discovery.py FOLDER iam-judge  reads those cases back, each with its read and its write, and prints the tally
discovery.py FOLDER requests   reads {document, method, url, body} and prints what is wrong with them

Input and output are lines of JSON.
"""

import collections
import functools
import json
import re
import sys
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

FOLDER = Path(sys.argv[1])
NAME = "thing"
OLD, NEW, WANTED, LABEL = "old-text", "new-text", "wanted-text", "label"
TYPES = {"string": str, "boolean": bool, "integer": int, "number": (int, float), "object": dict, "array": list}
OUTPUT = re.compile(r"^(\w+\. )*\[?output only|@OutputOnly", re.IGNORECASE)
UNCHANGEABLE = re.compile(
    r"immutable|input.?only|output.?only|creation time|cannot be (changed|modified)", re.IGNORECASE
)
USER_PICKS = re.compile(
    r"(user|client|caller)[- ](assigned|specified|defined|provided)|provided by the (client|user)|name specified for",
    re.IGNORECASE,
)
SERVER_PICKS = re.compile(
    r"(server|system|service)[- ](generated|assigned|defined)|(generated|assigned) by|ignored when creating",
    re.IGNORECASE,
)
NOT_THE_ID = {"requestId", "clientOperationId", "projectId", "parentId", "locationId", "externalId", "replaceJobId"}
NAME_IN_BODY = {"bigquery", "compute", "dns", "sqladmin", "storage"}
SHALLOW_MASKS = {"apikeys", "logging", "orgpolicy", "pubsub", "redis"}
# What the tool itself insists on.
NEEDED = {"Firewall": {"sourceRanges": ["10.0.0.0/8"]}, "Network": {"autoCreateSubnetworks": False}}


def load(name):
    return json.loads((FOLDER / name).read_bytes())


def collections_of(node):
    for child in node.get("resources", {}).values():
        yield child.get("methods", {})
        yield from collections_of(child)


def template(api, method):
    return api["servicePath"] + method.get("flatPath", method["path"])


def query_of(method):
    return {name: about for name, about in method.get("parameters", {}).items() if about["location"] == "query"}


def fields_of(api, message):
    return api["schemas"].get((message or {}).get("$ref"), {}).get("properties", {})


def is_output(field):
    return field.get("readOnly") or OUTPUT.search(field.get("description", ""))


def who_names(api, get, create):
    """`user`, `server`, or `unstated` where the document gives neither a place for an id nor a word on it."""
    fields = fields_of(api, get.get("response"))
    places = list(query_of(create))
    if create.get("request") != get.get("response"):
        places += [name for name in fields_of(api, create.get("request")) if name not in fields]
    about = fields.get("name", {}).get("description", "")
    takes_id = any(name in ("name", "domainName") or name.endswith("Id") and name not in NOT_THE_ID for name in places)
    if takes_id or create["httpMethod"] == "PUT":
        return "user"
    has_own_id = any(name in fields and not is_output(fields[name]) for name in ("id", "projectId"))
    is_given = is_output(fields.get("name", {})) and not has_own_id
    if is_given or SERVER_PICKS.search(about) and not USER_PICKS.search(about):
        return "server"
    return "user" if USER_PICKS.search(about) or api["name"] in NAME_IN_BODY else "unstated"


def changeable(api, fields, depth=3):
    """Each field that an update may change: its path, and an old and a new value."""
    for name, field in sorted(fields.items(), key=lambda item: item[0] not in ("labels", "displayName", "description")):
        if is_output(field) or "default" in field or UNCHANGEABLE.search(field.get("description", "")):
            continue
        if re.search(r"(?i)(?<!display)name$|id$|etag|kind|link|type|email|entity|project|fingerprint|reference", name):
            continue
        if "$ref" in field and depth:
            for path, *values in changeable(api, fields_of(api, field), depth - 1):
                yield [name, *path], *values
        elif len(field.get("enum", [])) > 2:
            yield [name], *field["enum"][1:3]
        elif field.get("type") == "string" and "enum" not in field and "format" not in field:
            yield [name], OLD, NEW
        elif field.get("additionalProperties", {}).get("type") == "string":
            yield [name], {"k": OLD}, {"k": NEW}
        elif field.get("items") == {"type": "string"}:
            yield [name], [OLD], [NEW]
        elif field.get("type") in ("integer", "boolean"):
            yield [name], *((1111, 2222) if field["type"] == "integer" else (False, True))


def nested(path, value):
    return functools.reduce(lambda inner, key: {key: inner}, reversed(path), value)


def holds(body, key, value):
    return isinstance(body, dict) and (body.get(key) == value or any(holds(v, key, value) for v in body.values()))


def case_of(document, api, methods):
    get, create = methods["get"], methods.get("create") or methods["insert"]
    head, _, tail = template(api, get).rpartition("{")
    url = api["rootUrl"] + re.sub(r"\{[^}]*\}", "parent", head + NAME + tail.partition("}")[2])
    needed = [name for name, about in query_of(create).items() if about.get("required") and "project" not in name]
    fields = fields_of(api, get.get("response"))
    base = NEEDED.get(get.get("response", {}).get("$ref"), {}) if api["name"] == "compute" else {}
    path, old, new = next(changeable(api, fields), ([], {}, {}))
    before, after = nested(path, old), nested(path, new)
    wanted = match_of(api, methods, fields, path) or before or None
    guards = {name: "guard" for name in ("etag", "fingerprint", "labelFingerprint") if name in fields}
    return {
        "document": document,
        "get": get["id"],
        "named_by": who_names(api, get, create),
        "url": url + "".join(f"?{name}=1" for name in needed[:1]),
        "path": path,
        "old": old,
        "new": new,
        "before": base | before,
        "after": base | after,
        "live": base | before | guards,
        "match": wanted,
        "listed": (wanted or {}) | names_of(api, get, url, fields),
    }


def match_of(api, methods, fields, changed):
    """What a user might find the resource by: a text of their own, beside the field that the update changes."""

    def texts(fields, depth):
        for name, field in sorted(fields.items(), key=lambda item: ("$ref" in item[1], item[0] != "displayName")):
            if is_output(field) or re.search(r"(?i)input.?only", field.get("description", "")):
                continue
            if re.search(r"(?i)^(name|id|kind|parent)$|etag|fingerprint|link$|password|secret|token|key$", name):
                continue
            if field.get("type") == "string" and "format" not in field and not is_own_id(name):
                yield [name], field.get("enum", [WANTED])[-1]
            elif "$ref" in field and depth:
                yield from (([name, *path], value) for path, value in texts(fields_of(api, field), depth - 1))

    def is_own_id(name):
        return name in own_ids or name.endswith("Id") and f"{name[:-2]}s/" in template(api, methods["get"])

    own_ids = names_of(api, methods["get"], template(api, methods["get"]), fields)
    found = next((found for found in texts(fields, 2) if found[0][:1] != changed[:1]), None)
    if found is None and "name" in fields and own_ids.get("name") == LABEL:
        found = ["name"], LABEL
    is_top = template(api, methods["get"]).count("{") == 1 and "parent" in query_of(methods.get("list", {}))
    return found and nested(*found) | ({"parent": "parent"} if is_top and "parent" in fields else {})


def names_of(api, get, url, fields):
    """The fields by which a listed resource says where it is. Where it has an id, its `name` is only a label."""
    variable = template(api, get).rpartition("{")[2].strip("+}")
    has_name = fields.get("name", {}).get("type") == "string"
    if has_name and ("{+name}" in get["path"] or re.search(r"/[{\[<*]", fields["name"].get("description", ""))):
        return {"name": re.sub(r"^.*?/?v\d[^/]*/", "", urlsplit(url).path)}
    singular = template(api, get).split("/")[-2:][0].removesuffix("s")
    own = next((name for name in (variable, f"{singular}Id", "id") if name in fields), None)
    label = {"name": LABEL if own else NAME} if has_name else {}
    return label | ({own: NAME} if own else {})


def cases():
    for path in sorted(FOLDER.glob("*.json")):
        api = load(path.name)
        for methods in collections_of(api):
            if "get" in methods and ("create" in methods or "insert" in methods):
                print(json.dumps(case_of(path.name, api, methods)))


def body_faults(api, schema, value, path):
    if value is None:
        return
    # An etag is output only too, but is there to be sent back.
    if is_output(schema) and not path.endswith((".name", ".etag")):
        yield f"{path} is output only"
    schema = api["schemas"].get(schema.get("$ref"), schema)
    if not isinstance(value, TYPES.get(schema.get("type"), object)):
        yield f"{path} is not of type {schema['type']}"
    elif "enum" in schema and value not in schema["enum"]:
        yield f"{path} cannot be {value}"
    elif schema.get("type") == "array":
        for item in value:
            yield from body_faults(api, schema["items"], item, path)
    elif schema.get("type") == "object":
        for key, inner in value.items():
            field = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
            yield from (
                [f"{path}.{key} is unknown"] if field is None else body_faults(api, field, inner, f"{path}.{key}")
            )


def matches(api, method, request):
    if method["httpMethod"] != request["method"]:
        return False
    pattern = "[^/:]+".join(re.escape(part) for part in re.split(r"\{[^}]*\}", template(api, method)))
    return re.fullmatch(pattern, urlsplit(request["url"]).path[1:])


def request_faults(api, methods, request):
    method = next((method for method in methods if matches(api, method, request)), None)
    if method is None:
        yield f"no method is {request['method']} {request['url']}"
        return
    query, known = dict(parse_qsl(urlsplit(request["url"]).query)), query_of(method)
    yield from (f"the parameter {name} is unknown" for name in query if name not in known | api["parameters"])
    yield from (
        f"the parameter {name} is missing" for name in known if known[name].get("required") and name not in query
    )
    if "request" in method:
        yield from body_faults(api, method["request"], request["body"], "body")
    elif request["body"] is not None:
        yield "it takes no body"


def create_faults(api, methods, case, request):
    yield from request_faults(api, [methods.get("create") or methods["insert"]], request)
    if "list" in case:
        yield from request_faults(api, [methods["list"]], case["list"])
        yield from (f"{key} is not sent" for key, it in case["match"].items() if not holds(request["body"], key, it))
        yield from ["a made-up name is sent"] * bool(re.search(rf'[/="]({NAME}|_)[/?&"]', json.dumps(request)))
    elif NAME not in json.dumps(request):
        yield "the name is not sent"
    elif case["named_by"] == "server":
        yield "the server picks the name"
    # A request of another type may have no room for the field.
    same = (methods.get("create") or methods["insert"]).get("request") == methods["get"].get("response")
    if case["path"] and same and not holds(request["body"], case["path"][-1], case["old"]):
        yield "the definition is not sent"


def update_faults(api, methods, case, request):
    updates = [
        method
        for name, method in methods.items()
        if re.match("patch$|update$|partialUpdate|set[A-Z]|resize$|move$|disable$", name)
    ]
    yield from request_faults(api, updates, request)
    method = next((method for method in updates if matches(api, method, request)), {})
    if NAME not in request["url"]:
        yield "another resource is addressed"
    is_switch = case["path"] == ["disabled"] and request["url"].endswith(":disable")
    if not is_switch and not holds(request["body"], case["path"][-1], case["new"]):
        yield "the change is not sent"
    sent = dict(parse_qsl(urlsplit(request["url"]).query)) | request["body"]
    for mask in {"updateMask", "fieldMask"} & (query_of(method).keys() | fields_of(api, method.get("request")).keys()):
        root = "policy." if api["name"] == "orgpolicy" else ""
        if sent.get(mask) != root + ".".join(case["path"][: 1 if api["name"] in SHALLOW_MASKS else None]):
            yield f"the mask is {sent.get(mask)}, not {case['path']}"
    guard = "labelFingerprint" if request["url"].split("?")[0].endswith("setLabels") else "fingerprint"
    if api["name"] == "compute" and guard in case["live"] and guard in fields_of(api, method.get("request")):
        yield from [] if sent.get(guard) == "guard" else [f"the {guard} is not sent"]


def delete_faults(api, methods, _case, request):
    yield from request_faults(api, [methods["delete"]] if "delete" in methods else [], request)
    if NAME not in request["url"]:
        yield "another resource is addressed"


def judge():
    """A resource works when each write that its API offers is derived and valid."""
    tally, faults, refused = collections.defaultdict(collections.Counter), [], []
    loaded = functools.lru_cache(1)(load)
    for case in map(json.loads, sys.stdin):
        api = loaded(case["document"])
        methods = next(methods for methods in collections_of(api) if methods.get("get", {}).get("id") == case["get"])
        offered = {"create": True, "update": {"patch", "update"} & methods.keys(), "delete": "delete" in methods}
        works = True
        for step, check in (("create", create_faults), ("update", update_faults), ("delete", delete_faults)):
            outcome, where = case[step], f"{case['document']} {case['get']} {step}"
            if outcome and "refusal" in outcome:
                if not outcome["hint"]:
                    faults.append(f"{where}: no hint with {outcome['refusal']}")
                if offered[step]:
                    works = False
                    refused.append(f"{where}: {outcome['refusal'][:70]}")
            elif outcome:
                found = [f"{where}: {fault}" for fault in check(api, methods, case, outcome)]
                faults += found
                works = works and not found
            elif offered[step] and case["path"]:
                works = False
                refused.append(f"{where}: nothing is sent for {case['path']}")
        for group in ("all", case["named_by"]):
            tally[group].update(all=1, work=int(works), by_match=int(works and "list" in case))
    print(json.dumps({"tally": tally, "faults": faults, "refused": refused}))


def iam_collections(api):
    return {methods["getIamPolicy"]["id"]: methods for methods in collections_of(api) if "getIamPolicy" in methods}


def iam_cases():
    binding = {"role": "roles/viewer", "members": ["allUsers"], "condition": {"title": "t", "expression": "true"}}
    policy = {"version": 3, "etag": "guard", "bindings": [binding]}
    for path in sorted(FOLDER.glob("*.json")):
        api = load(path.name) if b'"getIamPolicy"' in path.read_bytes() else {}
        for name, methods in iam_collections(api).items():
            resource = re.sub(r"[:/](getIamPolicy|iam)$", "", template(api, methods["getIamPolicy"]))
            url = api["rootUrl"] + re.sub(r"\{[^}]*\}", NAME, resource)
            print(json.dumps({"document": path.name, "get": name, "url": url, "policy": policy}))


def iam_faults(api, methods, case, read, write):
    for name, request in (("getIamPolicy", read), ("setIamPolicy", write)):
        if ("refusal" in request) != (name not in methods):
            yield request.get("refusal", f"the API has no {name}")
            return
        if name in methods:
            yield from request_faults(api, [methods[name]], request)
            yield from [] if request["url"].startswith(case["url"]) else ["another resource is addressed"]
    # The policy of a Cloud Storage object has no conditions, and its read takes no version.
    get = methods["getIamPolicy"]
    has_version = any(name.startswith("options") for name in query_of(get) | fields_of(api, get.get("request")))
    if has_version and not re.search(r'equestedPolicyVersion(=|": )3', json.dumps(read)):
        yield "version 3 is not asked for"
    if "setIamPolicy" in methods:
        is_wrapped = "policy" in fields_of(api, methods["setIamPolicy"]["request"])
        if write["body"] != ({"policy": case["policy"]} if is_wrapped else case["policy"]):
            yield "the policy is not sent as it is"


def iam_judge():
    """Only a request that is derived from the document must be valid. Those made by convention are counted."""
    tally, faults, names = collections.Counter(), [], set()
    loaded = functools.lru_cache(1)(load)
    for case in map(json.loads, sys.stdin):
        api = loaded(case["document"])
        methods = iam_collections(api)[case["get"]]
        found = {source: list(iam_faults(api, methods, case, **case[source])) for source in ("derived", "conventional")}
        faults += [f"{case['document']} {case['get']}: {fault}" for fault in found["derived"]]
        tally.update({source: int(not wrong) for source, wrong in found.items()})
        tally.update(all=1, read_only=int("setIamPolicy" not in methods))
        names.add(api["name"])
    print(json.dumps({"tally": dict(tally, apis=len(names)), "faults": faults}))


def requests():
    loaded = functools.cache(load)
    for request in map(json.loads, sys.stdin):
        api = loaded(request["document"])
        methods = [method for methods in collections_of(api) for method in methods.values()]
        for fault in request_faults(api, methods, request):
            print(json.dumps(f"{request['method']} {request['url']}: {fault}"))


{"cases": cases, "judge": judge, "iam-cases": iam_cases, "iam-judge": iam_judge, "requests": requests}[sys.argv[2]]()
