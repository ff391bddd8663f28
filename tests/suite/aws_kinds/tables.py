"""Writes the tables of irregular names and hosts in src/aws from botocore's models. It uses no network.

target/tools/venv/bin/python tests/suite/aws_kinds/tables.py
"""

from collections import Counter, defaultdict
from pathlib import Path

import botocore.session
from botocore import xform_name
from botocore.endpoint_provider import EndpointProvider
from botocore.exceptions import EndpointResolutionError

AWS = Path(__file__).resolve().parents[3] / "src" / "aws"
SESSION = botocore.session.get_session()
LOADER = SESSION.get_component("data_loader")
PARTITIONS = LOADER.load_data("partitions")
SOURCE = f"# Made from botocore {botocore.__version__} by tests/suite/aws_kinds/tables.py."
LINES = (AWS / "action" / "services.txt").read_text().splitlines()
SERVICES = [line.split() for line in LINES if not line.startswith("#")]
# As `usual_ec2_name` in action/parameters.rs has them.
EC2_LISTS = {"Filters": "Filter", "Values": "Value", "Tags": "Tag", "TagSpecifications": "TagSpecification"}


def actions():
    yield "# The actions whose capitals the aws command's spelling does not give: service, actions."
    for name, _, _, variable, *_ in SERVICES:
        known = SESSION.get_service_model(name).operation_names
        if odd := [it for it in known if "".join(map(str.capitalize, xform_name(it).split("_"))) != it]:
            yield " ".join([variable, *odd])


def ec2_names(key, member, at_top):
    """The name on the wire, and the name that the rule gives."""
    wire = member.serialization.get("queryName") or member.serialization.get("name", key)
    usual = key
    if member.type_name == "list":
        usual = EC2_LISTS.get(key, key[:-1] if at_top and key.endswith(("Ids", "Names")) else key)
    return wire[0].upper() + wire[1:], usual


def query_names(key, member, _):
    wire = member.serialization.get("name", key)
    if member.type_name == "list":
        return f"{wire}.{member.member.serialization.get('name', 'member')}", f"{key}.member"
    if member.type_name == "map":
        parts = member.key.serialization.get("name", "key"), member.value.serialization.get("name", "value")
        return ":".join([wire, *parts]), key
    return wire, key


def members(shape, parent, names, seen, at_top=True):
    while shape.type_name in ("list", "map"):
        shape = shape.member if shape.type_name == "list" else shape.value
    if shape.type_name == "structure" and (parent, shape.name) not in seen:
        seen.add((parent, shape.name))
        for key, member in shape.members.items():
            wire, usual = names(key, member, at_top)
            yield parent, key, wire, usual
            yield from members(member, wire.split(".")[0].split(":")[0], names, seen, False)


def parameters():
    yield "# The Query parameters that no rule spells: service, the SDKs' name, the name on the wire, and what holds it:"
    yield "# ACTION, PARAMETER or ACTION/PARAMETER. NAME.ITEM is a list outside EC2, and NAME:KEY:VALUE a map."
    for name, _, _, variable, protocol, *_ in SERVICES:
        names = {"ec2": ec2_names, "query": query_names}.get(protocol)
        model, found, odd = SESSION.get_service_model(name), defaultdict(set), defaultdict(set)
        for action in model.operation_names if names else []:
            shape = model.operation_model(action).input_shape
            for parent, key, wire, usual in members(shape, action, names, set()) if shape else []:
                found[parent, key].add(wire)
                if wire != usual:
                    odd[key, wire].add((action, parent))
        for (key, wire), places in sorted(odd.items()):
            holders = {parent if len(found[parent, key]) == 1 else f"{action}/{parent}" for action, parent in places}
            yield " ".join([variable, key, wire, *sorted(holders)])


def host(provider, region, fips, dual_stack):
    try:
        url = provider.resolve_endpoint(Region=region, UseFIPS=fips, UseDualStack=dual_stack, ServiceType="ACM").url
    except EndpointResolutionError:
        return "-"
    return url.removeprefix("https://").replace(region, "*")


def hosts():
    yield "# The hosts that no rule gives: service, partition or region, then the plain, FIPS, dual-stack and FIPS dual-stack"
    yield "# host. `*` is the region, `=` the usual host, and `-` none."
    for name, prefix, _, variable, *rest in [*SERVICES, ["s3", "s3", "s3", "S3"]]:
        provider = EndpointProvider(LOADER.load_service_model(name, "endpoint-rule-set-1"), PARTITIONS)
        for partition in PARTITIONS["partitions"]:
            if partition["id"] not in ("aws", "aws-us-gov", "aws-cn"):
                continue
            domains = partition["outputs"]["dnsSuffix"], partition["outputs"]["dualStackDnsSuffix"]
            rows = {}
            for region in (region for region in partition["regions"] if not region.endswith("-global")):
                variants = [(fips, dual) for dual in (False, True) for fips in (False, True)]
                usual = [f"{prefix}{'-fips' * fips}.*.{domains[dual]}" for fips, dual in variants]
                real = [host(provider, region, *variant) for variant in variants]
                rows[region] = " ".join("=" if it == plain or "/" in it else it for it, plain in zip(real, usual))
            if rest[2:]:
                # A global service is always asked in its home region.
                china = "cn-north-1" if name in ("iam", "support") else "cn-northwest-1"
                home = {"aws": rest[2], "aws-us-gov": "us-gov-west-1", "aws-cn": china}[partition["id"]]
                rows = {home: rows[home]}
            common = Counter(rows.values()).most_common(1)[0][0]
            yield from (f"{variable} {region} {row}" for region, row in rows.items() if row != common)
            if common != "= = = =":
                yield f"{variable} {partition['id']} {common}"


for file, rows in ("action/actions.txt", actions), ("action/parameters.txt", parameters), ("hosts.txt", hosts):
    (AWS / file).write_text("\n".join([SOURCE, *rows(), ""]))
