"""Jobs and services."""

from .kit import KIB, Trial, on_a_node


def attributes(count: int, characters: int = 1) -> dict[str, str]:
    return {f"a{number}": "x" * characters for number in range(count)}


def job(make):
    return on_a_node(lambda node, size: node.jobs.add(*make(size)))


def service(make):
    return on_a_node(lambda node, n: node.services.register(**{"name": "s", "port": 80} | make(n)))


async def many_services(node, count: int) -> None:
    for number in range(count):
        await node.services.register(f"s{number}", 80)


ROWS = {
    "A job's id": [Trial("characters", 512, job(lambda n: ("j" * n, {})))],
    "A job or a service": [
        Trial("job's attributes", 256, job(lambda n: ("j", attributes(n)))),
        Trial("job's bytes", 63 * KIB, job(lambda n: ("j", attributes(1, n))), beyond=KIB),
        Trial(
            "job's bytes, in 256 values",
            48 * KIB,
            job(lambda n: ("j", attributes(256, n // 256))),
            beyond=16 * KIB,
        ),
        Trial("service's attributes", 256, service(lambda n: {"attributes": attributes(n)})),
        Trial(
            "service's bytes",
            63 * KIB,
            service(lambda n: {"attributes": attributes(1, n)}),
            beyond=KIB,
        ),
    ],
    "The name of one of its attributes": [
        Trial("characters", 1024, job(lambda n: ("j", {"a" * n: 1})))
    ],
    "A service's name": [Trial("characters", 128, service(lambda n: {"name": "s" * n}))],
    "A service's address": [Trial("characters", 253, service(lambda n: {"address": "h" * n}))],
    "A service's `ttl`": [
        Trial("most seconds", 86_400, service(lambda n: {"ttl": n})),
        Trial("least seconds", 3, service(lambda n: {"ttl": n}), beyond=-1),
    ],
    "The path of its HTTP check": [
        Trial("characters", 1024, service(lambda n: {"check_http": "/" * n}))
    ],
    "A host's services": [Trial("services", 256, on_a_node(many_services), gradual=True)],
}
