"""The job directory of XtreemOS: jobs with attributes, found by id or by an attribute's value.

Every change is atomic. Values are compared as text, so 67 and "67" find the same jobs.
"""

from collections.abc import Callable, Mapping
from secrets import token_hex

from msgspec import Struct

from overlay.core.attributes import Value
from overlay.core.errors import InputError
from overlay.core.wording import quote, suggest
from overlay.dht.records import check_name
from overlay.directory.backend import Backend, Listing
from overlay.directory.catalogue import Catalogue, Row
from overlay.directory.checks import checked_attributes, checked_name, checked_value
from overlay.directory.errors import AttributeExists, JobExists, NoJobId, NoSuchAttribute, NoSuchJob

ID_CHARACTERS_MAX = 512
INDEX_SHARDS = 32


class Job(Struct, frozen=True):
    id: str
    attributes: dict[str, Value]


class Jobs:
    """In a namespace with a lifetime, a job lapses that long after its last change."""

    def __init__(self, backend: Backend, new_stamp: Callable[[int], str] = token_hex) -> None:
        """`new_stamp` gives so many random bytes in hex. The emulator supplies its own."""
        self._catalogue = Catalogue(
            backend, "job", Row[Job], _terms, INDEX_SHARDS, new_stamp=new_stamp
        )

    async def add(self, id: str, attributes: Mapping[str, Value | None] = {}) -> Job:
        job = Job(_checked_id(id), checked_attributes(attributes))

        def create(existing: Job | None) -> Job:
            if existing:
                raise JobExists(f"job {quote(id)} exists already; remove it, or choose another id")
            return job

        await self._catalogue.change(id, create)
        return job

    async def get(self, id: str) -> Job:
        return _existing(id, await self._catalogue.get(_checked_id(id)))

    async def remove(self, id: str) -> None:
        await self._change(id, lambda _: None)

    async def add_attribute(self, id: str, name: str, value: Value | None) -> None:
        name, value = checked_name(name), checked_value(name, value)

        def add(job: Job) -> Job:
            if name in job.attributes:
                raise AttributeExists(
                    f"job {quote(id)} has the attribute {quote(name)} already; update it instead"
                )
            return Job(id, checked_attributes({**job.attributes, name: value}))

        await self._change(id, add)

    async def update_attribute(self, id: str, name: str, value: Value | None) -> None:
        name, value = checked_name(name), checked_value(name, value)
        await self._change(id, lambda job: Job(id, {**_having(name, job), name: value}))

    async def get_attribute(self, id: str, name: str) -> Value:
        name = checked_name(name)
        return _having(name, await self.get(id))[name]

    async def remove_attribute(self, id: str, name: str) -> None:
        name = checked_name(name)

        def remove(job: Job) -> Job:
            attributes = _having(name, job)
            return Job(id, {each: attributes[each] for each in attributes if each != name})

        await self._change(id, remove)

    async def find(self, name: str, value: Value | None) -> Listing[Job]:
        """Every job whose attribute has this value, in order of id."""
        return await self._catalogue.find(_term(checked_name(name), checked_value(name, value)))

    async def _change(self, id: str, edit: Callable[[Job], Job | None]) -> None:
        await self._catalogue.change(_checked_id(id), lambda job: edit(_existing(id, job)))


def _term(name: str, value: Value) -> str:
    return f"{len(name)}:{name}={value}"


def _terms(job: Job) -> list[str]:
    return [_term(name, value) for name, value in job.attributes.items()]


def _checked_id(id: str) -> str:
    if id is None or id == "":
        raise NoJobId("the job's id is missing; give it one")
    if not isinstance(id, str) or len(id) > ID_CHARACTERS_MAX:
        raise InputError(
            f"a job's id is text of up to {ID_CHARACTERS_MAX} characters, not {quote(id)}"
        )
    check_name("job's id", id)
    return id


def _existing(id: str, job: Job | None) -> Job:
    if job is None:
        raise NoSuchJob(f"there is no job {quote(id)}; check the id and the namespace")
    return job


def _having(name: str, job: Job) -> dict[str, Value]:
    """The job's attributes, which must include this one."""
    if name not in job.attributes:
        advice = suggest(name, job.attributes) if job.attributes else "it has none"
        raise NoSuchAttribute(f"job {quote(job.id)} has no attribute {quote(name)}; {advice}")
    return job.attributes
