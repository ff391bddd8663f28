"""Measures cloudbare at scale against its sandbox, which runs as a separate process and adds 50 ms to each request.

benches/run scale [CASE...]

BENCH_MACHINES sets the size of the case `exposure`; the default is 10000.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import tempfile
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import CLOUDBARE, Costs, measure, print_heading, print_row

DELAY_MS = 50
PARALLEL = 32
REPEATS = 3
GROUP = "group: bench\npath: ''\ndefinition: {location: westeurope}\n"

Document = Callable[[int], str]


def network(index: int, rule: int) -> str:
    return f"10.{index % 256}.{rule}.0/24"


def security_group(index: int) -> str:
    rules = "".join(f"  - {{ports: {8000 + rule}, cidr_ip: {network(index, rule)}}}\n" for rule in range(10))
    return (
        f"kind: aws.security_group\nname: bench-{index}\ndescription: bench\nvpc_id: vpc-0abc\n"
        f"tags: {{env: bench, team: team-{index % 5}}}\nrules:\n{rules}"
    )


def nsg_rule(number: int, port: int, sources: list[str], access: str = "Allow") -> str:
    return (
        f"  - {{name: r{number}, priority: {100 + number}, access: {access}, protocol: tcp, "
        f"destination_port_range: {port}, source_address_prefix: [{', '.join(sources)}]}}\n"
    )


def nsg(index: int) -> str:
    rules = "".join(nsg_rule(rule, 8000 + rule, [network(index, rule)]) for rule in range(10))
    return (
        f"kind: azure.nsg\ngroup: bench\nname: bench-{index}\n"
        f"tags: {{env: bench, team: team-{index % 5}}}\nrules:\n{rules}"
    )


def gce_rule(index: int) -> str:
    sources = ", ".join(network(index, rule) for rule in range(10))
    return (
        f"kind: gcp.firewall\nname: bench-{index}\nallowed: 'tcp:{8000 + index}'\n"
        f"source_ranges: [{sources}]\ntarget_tags: [team-{index % 5}]\n"
    )


def azure_resource(index: int) -> str:
    return (
        f"group: bench\npath: /providers/Microsoft.ManagedIdentity/userAssignedIdentities/bench-{index}\n"
        f"api_version: 2023-01-31\ndefinition: {{location: westeurope, tags: {{env: bench}}}}\n"
    )


def slow_resource(index: int) -> str:
    return (
        f"group: bench\npath: /providers/Microsoft.Network/publicIPAddresses/bench-{index}\n"
        "api_version: 2024-05-01\ndefinition: {location: westeurope}\n"
    )


@dataclass(frozen=True)
class Run:
    costs: Costs
    requests: list[dict[str, Any]]

    @property
    def accepted(self) -> list[dict[str, Any]]:
        return [request for request in self.requests if request["fault"] is None]

    def show(self, work: str, remark: str = "") -> None:
        writes = sum(request["write"] for request in self.requests)
        costs = [f"{self.costs.wall_s:.2f}", f"{self.costs.cpu_s:.2f}", f"{self.costs.rss_mib:.0f}"]
        print_row([work, len(self.requests) - writes, writes, *costs, remark])


@dataclass(frozen=True)
class Sandbox:
    work: Path
    env: dict[str, str]

    def control(self, method: str, name: str, body: object = None) -> Any:
        url = f"{self.env['AWS_ENDPOINT_URL']}/_sandbox/{name}"
        request = urllib.request.Request(url, json.dumps(body).encode(), method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.loads(answer.read() or "null")

    def ec2(self, action: str, parameters: dict[str, str]) -> str:
        """A call that no condition delays."""
        body = urllib.parse.urlencode({"Action": action, "Version": "2016-11-15"} | parameters).encode()
        scope = f"Credential=bench/20260101/{self.env['AWS_REGION']}/ec2/aws4_request"
        headers = {
            "x-sandbox-direct": "true",
            "authorization": f"AWS4-HMAC-SHA256 {scope}, SignedHeaders=host, Signature=0",
        }
        request = urllib.request.Request(self.env["AWS_ENDPOINT_URL"], body, headers)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return str(answer.read().decode())

    def run(self, command: str, text: str, *, drift: bool = False, **conditions: object) -> Run:
        (self.work / "main.yaml").write_text(text)
        return self.measure([command, "-f", "main.yaml"], drift=drift, **conditions)

    def measure(self, arguments: list[str], *, drift: bool = False, **conditions: object) -> Run:
        self.control("PUT", "conditions", {"delay_ms": DELAY_MS} | conditions)
        self.control("DELETE", "requests")
        costs, _ = measure([CLOUDBARE, *arguments], self.work, self.env, drift=drift)
        return Run(costs, self.control("DELETE", "requests"))


@contextlib.contextmanager
def sandbox() -> Iterator[Sandbox]:
    with tempfile.TemporaryDirectory() as folder:
        env = {"HOME": folder, "PATH": os.defpath, "CLOUDBARE_AZURE_TYPES": "off"}
        command = [CLOUDBARE, "sandbox", f"{folder}/sandbox"]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True) as server:
            try:
                for line in server.stdout or []:
                    if line.startswith("#"):
                        break
                    name, _, value = line.removeprefix("export ").strip().partition("=")
                    env[name] = value
                clouds = Sandbox(Path(folder), env)
                clouds.run("apply", GROUP)
                yield clouds
            finally:
                server.kill()


def documents(document: Document, count: int) -> str:
    return "---\n".join(map(document, range(count)))


def median(runs: list[Run]) -> Run:
    wall_s, cpu_s, rss_mib = (
        statistics.median(getattr(run.costs, name) for run in runs) for name in vars(runs[0].costs)
    )
    return Run(Costs(wall_s, cpu_s, rss_mib), runs[0].requests)


def no_op(document: Document, count: int) -> Run:
    text = documents(document, count)
    with sandbox() as clouds:
        clouds.run("apply", text, delay_ms=0, operation_ms=0)
        run = median([clouds.run("apply", text) for _ in range(REPEATS)])
    if any(request["write"] for request in run.requests):
        raise SystemExit("the second apply wrote something")
    return run


def firewalls() -> None:
    for name, document in ("security groups", security_group), ("NSGs", nsg), ("GCE rules", gce_rule):
        no_op(document, 1000).show(f"No-op, 1,000 {name}")


def growth() -> None:
    for name, document in ("raw Azure resources", azure_resource), ("security groups", security_group):
        small, large = no_op(document, 1000), no_op(document, 10_000)
        if document is azure_resource:
            floor = len(small.requests) * DELAY_MS / 1000 / PARALLEL
            small.show(f"No-op, 1,000 {name}", f"{small.costs.wall_s / floor:.2f} times the floor of {floor:.2f} s")
        time, memory = large.costs.wall_s / small.costs.wall_s, large.costs.rss_mib / small.costs.rss_mib
        large.show(f"No-op, 10,000 {name}", f"{time:.1f} times the time and {memory:.1f} times the memory of 1,000")


def stack() -> None:
    for name, document in ("raw Azure resources", azure_resource), ("security groups", security_group):
        plain = documents(document, 10_000)
        stacked = f"kind: stack\nname: bench\nrecord: s3://bench/stacks\n---\n{plain}"
        with sandbox() as clouds:
            first = clouds.run("apply", stacked, delay_ms=0, operation_ms=0)
            # The two take turns, so that other work on the machine weighs on both alike.
            pairs = [[clouds.run("apply", text, delay_ms=0) for text in (plain, stacked)] for _ in range(2 * REPEATS)]
        without, within = (median(list(runs)) for runs in zip(*pairs, strict=True))
        recorded = sum(request["action"] == "PutObject" for request in first.requests)
        added = within.costs.cpu_s / without.costs.cpu_s - 1
        remark = f"{added:.0%} more CPU than without; creating them wrote the record {recorded} times"
        within.show(f"No-op, a stack of 10,000 {name}", remark)


def buckets() -> None:
    # The floor is the time that the write bucket needs to refill for 1,000 writes.
    for name, document, floor in (
        ("raw Azure resources", azure_resource, (1000 - 200) / 10),
        ("NSGs", nsg, (1000 - 200) / 10),
        ("security groups", security_group, (1000 - 50) / 5),
        ("GCE rules", gce_rule, 0),
    ):
        with sandbox() as clouds:
            run = clouds.run("apply", documents(document, 1000), rate_limits=True)
        throttled = 1 - len(run.accepted) / len(run.requests)
        ratio = f"{run.costs.wall_s / floor:.2f} times the floor of {floor:.0f} s" if floor else "fits in the bucket"
        run.show(f"Create 1,000 {name}, throttled", f"{ratio}; {throttled:.1%} throttled")


def concurrency() -> None:
    for count in 1, 20:
        with sandbox() as clouds:
            clouds.run("apply", documents(slow_resource, count), operation_ms=3000).show(f"Create {count}, 3 s each")


def traffic() -> None:
    def large_nsg(shift: int) -> str:
        def rule(number: int) -> str:
            sources = [f"{20 + part}.{number % 250}.{(number // 250 * 2 + shift) * 2}.0/23" for part in range(4)]
            return nsg_rule(number, 1000 + number % 300, sources, "Deny" if number % 5 == 0 else "Allow")

        return "kind: azure.nsg\ngroup: bench\nname: large\nrules:\n" + "".join(map(rule, range(1000)))

    with sandbox() as clouds:
        clouds.run("apply", large_nsg(0))
        run = median([clouds.run("check", large_nsg(1), drift=True) for _ in range(REPEATS)])
        run.show("`check` of an NSG whose 1,000 rules and 4,000 prefixes all change")


def exposure_of(machines: int) -> Run:
    """Every machine has a public address and two groups, each with ten rules, one of them open to the internet."""

    def group(index: int) -> str:
        return security_group(index).replace(network(index, 0), "0.0.0.0/0")

    table = "kind: aws.route_table\nname: bench\nvpc_id: vpc-0abc\nroutes: {0.0.0.0/0: igw}\nsubnets: [subnet-0abc]\n"
    with sandbox() as clouds:
        clouds.run("apply", f"{table}---\n{documents(group, machines // 10)}", delay_ms=0, operation_ms=0)
        listed = clouds.ec2("DescribeSecurityGroups", {"Filter.1.Name": "group-name", "Filter.1.Value.1": "bench-*"})
        groups = re.findall(r"<groupId>(.*?)</groupId>", listed)
        for index in range(machines):
            interface = {
                "PrivateIpAddress": f"172.31.{index // 250}.{index % 250 + 4}",
                "AssociatePublicIpAddress": "true",
                "SecurityGroupId.1": groups[index % len(groups)],
                "SecurityGroupId.2": groups[(index + 1) % len(groups)],
            }
            clouds.ec2("RunInstances", {f"NetworkInterface.1.{name}": value for name, value in interface.items()})
        run = median([clouds.measure(["exposure", "--in", f"aws:{clouds.env['AWS_REGION']}"]) for _ in range(REPEATS)])
        if f"can reach {machines} machines" not in (clouds.work / "output.log").read_text():
            raise SystemExit("`exposure` did not list every machine")
        return run


def exposure() -> None:
    machines = int(os.environ.get("BENCH_MACHINES", "10000"))
    small, large = exposure_of(machines // 10), exposure_of(machines)
    cpu, memory = large.costs.cpu_s / small.costs.cpu_s, large.costs.rss_mib / small.costs.rss_mib
    actions = len({request["action"] for request in large.requests})
    remark = f"{actions} requests and their pages; {cpu:.1f} times the CPU and {memory:.1f} times the memory of a tenth"
    large.show(f"`exposure` of {machines:,} machines and {machines // 10:,} security groups", remark)


CASES = {case.__name__: case for case in (firewalls, growth, stack, concurrency, traffic, exposure, buckets)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"some of {', '.join(CASES)}; by default all")
    names = parser.parse_args().cases or CASES
    if unknown := set(names) - set(CASES):
        parser.error(f"no such case: {', '.join(unknown)}")
    print_heading(["Work", "Reads", "Writes", "Wall s", "CPU s", "RSS MiB", ""])
    for case in names:
        CASES[case]()
