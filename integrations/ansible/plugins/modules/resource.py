"""Runs cloudbare on one document, or on files."""

from __future__ import annotations

import json
import os
import subprocess
from dataclasses import dataclass, field
from typing import Any

from ansible.module_utils.basic import AnsibleModule, _load_params

DOCUMENTATION = """
module: resource
short_description: Make Azure, Google Cloud and AWS resources match their definitions
description:
  - Runs the C(cloudbare) program, on one document or on O(files).
  - Every option that is not listed here is a key of the document, such as C(kind), C(group), C(path) or C(definition).
    A task for C(geekq.azbare.resource) needs only the module's name changed.
  - The document and O(vars) reach the program on its standard input, and credentials in its environment.
author: The cloudbare authors
options:
  files:
    description: Files and folders of documents, in place of a document's keys.
    type: list
    elements: path
  vars:
    description: With O(files), their variables.
    type: dict
  state:
    description:
      - For one document, its C(state).
      - With O(files), V(present) applies them and V(absent) deletes what they define.
    type: str
    default: present
  only:
    description: With O(files), only the resources with these names, and what they need.
    type: list
    elements: str
  prune:
    description: With O(files), delete the stack's own resources whose documents have left them.
    type: bool
  cascade:
    description: Let a delete or a replacement take resources inside it that no document accounts for.
    type: bool
  forbid:
    description: Fail before any write if the plan holds such a change, as C(--forbid) does.
    type: list
    elements: str
  sandbox:
    description: Use the built-in stand-in for the clouds, with its resources kept in this folder.
    type: path
  executable:
    description: The program. By default it is found on E(PATH).
    type: path
    default: cloudbare
attributes:
  check_mode:
    description: Runs C(cloudbare check), which writes nothing.
    support: full
  diff_mode:
    description: Shows the diff of each resource, with secrets masked.
    support: full
"""

EXAMPLES = """
- name: A resource group
  cloudbare.cloud.resource:
    group: shop
    path: ""
    definition: {location: westeurope}
  register: shop

- name: A whole environment
  cloudbare.cloud.resource:
    files: ["{{ role_path }}/files/shop"]
    vars: {stage: staging}
"""

RETURN = """
response:
  description: The resource as last read, or an action's answer. It is not masked, so use C(no_log) where it holds keys.
  returned: when the run is about exactly one resource
  type: raw
async_url:
  description: The operation that C(force_async) did not wait for.
  returned: when there is one
  type: str
resources:
  description: The entries of cloudbare's JSON report.
  returned: always
  type: list
registered:
  description: The response of each document in O(files) that has a C(register), or a list where it has several.
  returned: with O(files)
  type: dict
status_code:
  description: The HTTP status of the cloud's refusal.
  returned: when the cloud refused
  type: int
error_response:
  description: The cloud's code and message, under C(error). RV(response) holds the same.
  returned: when the cloud refused
  type: dict
"""

Json = dict[str, Any]

OPTIONS: dict[str, Json] = {
    "files": {"type": "list", "elements": "path"},
    "vars": {"type": "dict"},
    "state": {"type": "str", "default": "present"},
    "only": {"type": "list", "elements": "str"},
    "prune": {"type": "bool"},
    "cascade": {"type": "bool"},
    "forbid": {"type": "list", "elements": "str"},
    "sandbox": {"type": "path"},
    "executable": {"type": "path", "default": "cloudbare"},
}
# The options with which an azbare task logs in, and the variables that cloudbare reads in their place.
AZURE_LOGIN = {
    "client_id": "AZURE_CLIENT_ID",
    "secret": "AZURE_CLIENT_SECRET",
    "tenant": "AZURE_TENANT_ID",
    "profile": "AZURE_PROFILE",
    "auth_source": "ANSIBLE_AZURE_AUTH_SOURCE",
    "cloud_environment": "AZURE_CLOUD_ENVIRONMENT",
}


class Mistake(Exception):
    """The task's options do not fit together."""


class QuietModule(AnsibleModule):  # type: ignore[misc]  # Ansible ships no types.
    def log(self, msg: str, log_args: Json | None = None) -> None:
        """Keeps the options out of the system's log, since any key of a document may hold a secret."""


@dataclass
class Call:
    arguments: list[str]
    stdin: str
    environment: dict[str, str] = field(default_factory=dict)


def call_for(options: Json, check_mode: bool) -> Call:
    given = {name: value for name, value in options.items() if value is not None}
    keys = {name: value for name, value in given.items() if name not in OPTIONS}
    call = on_files(given, keys, check_mode) if "files" in given else on_document(given, keys, check_mode)
    if given.get("cascade"):
        call.arguments.append("--cascade")
    if "sandbox" in given:
        call.arguments.append(f"--sandbox={given['sandbox']}")
    call.arguments += [f"--forbid={change}" for change in given.get("forbid", [])]
    # A query leaves responses unmasked for `register`, while diffs and errors stay masked.
    call.arguments += ["--output=json", "--query=@"]
    return call


def on_files(given: Json, keys: Json, check_mode: bool) -> Call:
    if keys:
        raise Mistake(f"`files` does not go with a document's keys: {', '.join(keys)}")
    if not given["files"] or given.get("only") == []:
        raise Mistake("neither `files` nor `only` may be an empty list")
    state = given["state"].lower()
    if state == "absent":
        if given.get("forbid"):
            raise Mistake("`forbid` does not go with `files` that are `absent`")
        arguments = ["delete", "--check" if check_mode else "--yes"]
    elif state == "present":
        arguments = ["check"] if check_mode else ["apply", "--prune"] if given.get("prune") else ["apply"]
    else:
        raise Mistake("with `files`, `state` is `present` or `absent`")
    arguments += [f"--file={path}" for path in given["files"]]
    arguments += [f"--only={name}" for name in given.get("only", [])]
    return Call([*arguments, "--vars=-"], json.dumps(given.get("vars", {}), ensure_ascii=False))


def on_document(given: Json, keys: Json, check_mode: bool) -> Call:
    for name in ("vars", "only", "prune"):
        if name in given:
            raise Mistake(f"`{name}` needs `files`")
    if not keys:
        raise Mistake("give `files`, or the keys of a document")
    environment = {}
    if str(keys.get("kind", "azure.")).lower().startswith("azure."):
        # By itself, `secret` is the document's list of secret fields.
        is_principal = "client_id" in keys or "tenant" in keys
        names = [name for name in AZURE_LOGIN if name in keys and (is_principal or name != "secret")]
        environment = {AZURE_LOGIN[name]: str(keys.pop(name)) for name in names}
    # Ansible has filled in the templates already, so any braces that are left are text.
    document = "!unsafe " + json.dumps({**keys, "state": given["state"]}, ensure_ascii=False)
    return Call(["check" if check_mode else "apply", "--file=-"], document, environment)


def run(executable: str, call: Call) -> Json:
    """Gives cloudbare's report."""
    environment = os.environ | call.environment
    if AZURE_LOGIN["secret"] in call.environment:
        # A ready-made token would win over the principal that the task names.
        environment.pop("CLOUDBARE_AZURE_TOKEN", None)
    try:
        done = subprocess.run(
            [executable, *call.arguments], input=call.stdin.encode(), env=environment, capture_output=True, check=False
        )
    except OSError as error:
        raise Mistake(f"cannot run {executable}: {error.strerror}; install it, or set `executable`") from error
    try:
        report: Json = json.loads(done.stdout)
    except ValueError:
        report = {"changed": False, "resources": [], "errors": []}
    if not report.get("failed") and (done.returncode not in (0, 1) or "format" not in report):
        message = done.stderr.decode(errors="replace").strip() or f"{executable} ended with {done.returncode}"
        report |= {"failed": True, "errors": [{"message": message}]}
    return report


def described(error: Json) -> str:
    location = error.get("location") or ""
    parts = ["" if location.startswith("standard input") else location, error.get("code"), error["message"]]
    hint = f" (hint: {error['hint']})" if error.get("hint") else ""
    return ": ".join(filter(None, parts)) + hint


def result_of(report: Json, has_files: bool) -> Json:
    resources = report["resources"]
    result: Json = {"changed": report["changed"], "resources": resources}
    if len(resources) == 1:
        result["response"] = resources[0]["response"]
        if resources[0]["async_url"]:
            result["async_url"] = resources[0]["async_url"]
    if has_files:
        responses: dict[str, list[Any]] = {}
        for resource in resources:
            if resource["register"]:
                responses.setdefault(resource["register"], []).append(resource["response"])
        result["registered"] = {name: found[0] if len(found) == 1 else found for name, found in responses.items()}
    if report["failed"]:
        errors = report["errors"] + [resource["error"] for resource in resources if resource["error"]]
        result["msg"] = "\n".join(map(described, errors))
        refusal = next((error for error in errors if error.get("status") or error.get("code")), None)
        if refusal:
            answer = {"error": {"code": refusal["code"], "message": refusal["message"]}}
            result |= {"status_code": refusal["status"], "error_response": answer, "response": answer}
    return result


def diff_of(resources: list[Json]) -> Json:
    changed = [resource for resource in resources if resource["diff"]]
    return {"prepared": "".join(f"{it['action']} {it['kind']} {it['address']}\n{it['diff']}" for it in changed)}


def main() -> None:
    # cloudbare knows the keys of every kind, and reports those that are wrong.
    keys = {name: {"type": "raw", "no_log": False} for name in _load_params() if not name.startswith("_ansible_")}
    module = QuietModule(argument_spec=keys | OPTIONS, supports_check_mode=True)
    # Ansible would otherwise return the options, and print them at -vvv.
    result: Json = {"invocation": {"module_args": {}}}
    try:
        report = run(module.params["executable"], call_for(module.params, module.check_mode))
    except Mistake as mistake:
        module.fail_json(msg=str(mistake), resources=[], **result)
    result |= result_of(report, module.params["files"] is not None)
    # Ansible prints warnings even for a task with `no_log`.
    if not module.no_log:
        for resource in report["resources"]:
            for warning in resource["warnings"]:
                module.warn(f"{resource['address']}: {warning}")
        if module._diff:
            result["diff"] = diff_of(report["resources"])
    if report["failed"]:
        module.fail_json(**result)
    module.exit_json(**result)


if __name__ == "__main__":
    main()
