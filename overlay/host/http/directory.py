"""The routes of the directory: jobs, their attributes, and services."""

from typing import Annotated

from msgspec import Struct

from overlay.core.attributes import Value
from overlay.directory.jobs import Job, Jobs
from overlay.directory.services import ANY, TTL_S, Service
from overlay.host.agent import Agent
from overlay.host.http.records import Space, open_space, seconds
from overlay.host.http.routing import Routes, about

routes = Routes()

Attributes = dict[str, Value | None]
Complete = Annotated[bool, about("False if this node may be seeing only a part of its fleet.")]


class JobId(Struct):
    id: str


class JobAttribute(JobId):
    name: str
    value: Value | None


class ServiceName(Struct):
    name: str


class FoundJobs(Struct):
    jobs: list[Job]
    complete: Complete


class FoundServices(Struct):
    services: list[Service]
    complete: Complete


async def _jobs(agent: Agent, namespace: str | None) -> Jobs:
    return (await open_space(agent, namespace)).jobs


@routes.add("POST", "/v1/jobs")
async def add_job(
    agent: Agent,
    id: str | None = None,
    attributes: Attributes | None = None,
    namespace: Space | None = None,
) -> Job:
    """Add a job, unless there is one with that id."""
    return await (await _jobs(agent, namespace)).add(id or "", attributes or {})


@routes.add("GET", "/v1/jobs")
async def find_jobs(
    agent: Agent, name: str, value: str, namespace: Space | None = None
) -> FoundJobs:
    """Every job whose attribute `name` has this value, in order of id."""
    found = await (await _jobs(agent, namespace)).find(name, value)
    return FoundJobs(list(found), found.complete)


@routes.add("GET", "/v1/jobs/{id}")
async def get_job(agent: Agent, id: str, namespace: Space | None = None) -> Job:
    """A job, with all its attributes."""
    return await (await _jobs(agent, namespace)).get(id)


@routes.add("DELETE", "/v1/jobs/{id}")
async def remove_job(agent: Agent, id: str, namespace: Space | None = None) -> JobId:
    """Remove a job."""
    await (await _jobs(agent, namespace)).remove(id)
    return JobId(id)


@routes.add("POST", "/v1/job-attributes/{id}")
async def add_job_attribute(
    agent: Agent, id: str, name: str, value: Value | None = None, namespace: Space | None = None
) -> JobAttribute:
    """Give a job an attribute that it lacks."""
    await (await _jobs(agent, namespace)).add_attribute(id, name, value)
    return JobAttribute(id, name, value)


@routes.add("PUT", "/v1/job-attributes/{id}")
async def update_job_attribute(
    agent: Agent, id: str, name: str, value: Value | None = None, namespace: Space | None = None
) -> JobAttribute:
    """Change an attribute that a job has."""
    await (await _jobs(agent, namespace)).update_attribute(id, name, value)
    return JobAttribute(id, name, value)


@routes.add("GET", "/v1/job-attributes/{id}")
async def get_job_attribute(
    agent: Agent, id: str, name: str, namespace: Space | None = None
) -> JobAttribute:
    """One attribute of a job."""
    return JobAttribute(id, name, await (await _jobs(agent, namespace)).get_attribute(id, name))


@routes.add("DELETE", "/v1/job-attributes/{id}")
async def remove_job_attribute(
    agent: Agent, id: str, name: str, namespace: Space | None = None
) -> JobAttribute:
    """Remove one attribute of a job."""
    await (await _jobs(agent, namespace)).remove_attribute(id, name)
    return JobAttribute(id, name, None)


@routes.add("GET", "/v1/services")
async def find_services(
    agent: Agent,
    name: Annotated[str, about("A service's name, or `*` for any.")] = ANY,
    where: Annotated[str, about("An expression over a service's attributes.")] = "true",
) -> FoundServices:
    """The live services that match, in order of name and host."""
    found = await agent.handle.services.find(name, where)
    return FoundServices(list(found), found.complete)


@routes.add("PUT", "/v1/services/{name}")
async def register_service(
    agent: Agent,
    name: str,
    port: int,
    attributes: Attributes | None = None,
    address: Annotated[str, about("By default, this host's own.")] | None = None,
    ttl: Annotated[float | str, about("How long it outlasts this host, as in `30s`.")] = TTL_S,
) -> Service:
    """List an endpoint of this host, also across restarts, in place of any other by that name."""
    services, ttl_s = agent.handle.services, seconds(ttl)
    assert ttl_s is not None
    return await services.register(name, port, attributes or {}, address=address, ttl=ttl_s)


@routes.add("DELETE", "/v1/services/{name}")
async def unregister_service(agent: Agent, name: str) -> ServiceName:
    """Stop listing an endpoint of this host."""
    await agent.handle.services.unregister(name)
    return ServiceName(name)
