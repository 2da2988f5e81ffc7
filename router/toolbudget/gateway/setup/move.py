"""Carry out a set-up, or undo one. A server is always written to its new file before it leaves the old."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from toolbudget.atomic import check_writable, has_content, write_atomically
from toolbudget.errors import InputError
from toolbudget.gateway.setup.clients import keeps_variables, project_of, server_lists
from toolbudget.gateway.setup.config_text import ConfigText, ObjectText, Place
from toolbudget.gateway.setup.folder import SetupFolder, fingerprint
from toolbudget.gateway.setup.gateway_entry import (
    added_settings,
    find_gateway,
    gateway_entry,
    gateway_variables,
    with_values_of,
)
from toolbudget.gateway.setup.plan import ListPlan
from toolbudget.providers.values import objects
from toolbudget.sources.document import read_bytes
from toolbudget.sources.mcp_config import dig, workspace_of
from toolbudget.tool import Json

_LIMITING_KEYS = ("disabled", "enabled", "includeTools", "excludeTools", "disabledTools")


def set_up(folder: SetupFolder, plans: Sequence[ListPlan]) -> Path:
    """Gives the backup of the client's file."""
    check_writable(folder.file)
    config = ConfigText.read(folder.file)  # afresh, since the client may have written it during the preview
    before, record = config.data, folder.record
    moved = {place: folder.read_servers(place) for place in record.places}
    variables = {}
    for plan in (plan for plan in plans if plan.moving):
        place = plan.place
        moved[place] = (moved.get(place) or folder.read_servers(place)).with_object_at(place[-1:])
        listed, behind = config.open(place), moved[place].open(place[-1:])
        for name, server in plan.moving.items():
            member = listed.members.pop(name, None)
            if not member or member.value != server.entry or behind.members.get(name, member).value != server.entry:
                raise InputError(f"{folder.file}: {name} was edited meanwhile, so nothing was changed; run this again")
            if name in behind.members:
                listed.keep_comments(member.before, member.after)
            else:
                behind.adopt(name, member)
        needed = gateway_variables([server.entry for server in plan.moving.values()])
        if gateway := find_gateway(dig(config.value, place), folder.servers_file(place)):
            variables[*place, gateway, "env"] = needed
        else:
            # Clients let a server of one scope hide that of another with the same name.
            scope = "-local" if project_of(place) else "-project" if plan.workspace else ""
            name = _free_name(f"toolbudget{scope}", listed.members)
            has_type = place[-1] == "servers" or any("type" in server.entry for server in plan.moving.values())
            entry = gateway_entry(folder.servers_file(place), plan.workspace, has_type)
            listed.add(name, entry | ({"env": needed} if needed else {}))
    for place, needed in variables.items():
        for name in sorted(needed.keys() - (dig(config.value, place) or {})):
            config = config.with_object_at(place)
            config.open(place).add(name, needed[name])

    files = {folder.servers_file(place): _checked(servers) for place, servers in moved.items()}
    after = _checked(config)
    record.backup = folder.back_up(files | {folder.file: before}).name
    record.fingerprint = None if record.places else fingerprint(files | {folder.file: after})
    record.places = list(moved)
    folder.save_record()
    for path, data in files.items():
        write_atomically(path, data, new_mode=0o600)
    _replace(folder.file, before, after)
    return folder.backed_up(folder.file)


@dataclass
class Undoing:
    """What undoing a set-up would do. `run` does it."""

    folder: SetupFolder
    before: dict[Path, bytes] = field(repr=False)
    after: bytes = field(repr=False)
    returning: list[tuple[str, str]] = field(default_factory=list)
    """Each server's name behind the gateway, and in the client's file."""
    left: list[tuple[str, Path]] = field(default_factory=list)
    """Entries that only the gateway can run, each with its file."""
    other_keys: list[str] = field(default_factory=list)
    """What the gateway's files hold besides servers."""
    removed: list[tuple[str, list[str]]] = field(default_factory=list)
    """The gateway's entries, each with the settings that go with it."""
    limited: list[tuple[str, str]] = field(default_factory=list)
    """Returning servers, each with a key that turns it or its tools off, and that not every client obeys."""
    unfilled: list[str] = field(default_factory=list)
    """Returning servers with a variable that the client will not fill in."""

    def run(self) -> Path:
        """Gives the folder that holds all the files as they were."""
        for path, data in self.before.items():
            if has_content(path):  # or it was taken from the backup
                _check_unchanged(path, data)
        backup = self.folder.back_up(self.before)
        _replace(self.folder.file, self.before[self.folder.file], self.after)
        self.folder.forget()
        return backup


def plan_undo(folder: SetupFolder, is_named: bool) -> Undoing:
    """The servers return as they are now, to the client's file as it is now. `is_named`: the user gave its path."""
    if not folder.record.places:
        folder = _set_up_under_another_path(folder.file)
    if not is_named and workspace_of(folder.file) and not _starts_gateway(folder.file, folder):
        raise InputError(  # another project may have taken its place
            f"{folder.file} no longer has the gateway's entry. If its project has moved, name the file in its new "
            "place. To put the servers back here, name this file"
        )
    moved = {place: folder.read_servers(place) for place in folder.record.places}
    before = {folder.servers_file(place): servers.data for place, servers in moved.items()}
    before[folder.file] = _content(folder.file)
    config = ConfigText(before[folder.file], str(folder.file))
    for place in moved:
        config = config.with_object_at(place)
    undoing = Undoing(folder, before, b"")
    for place, servers in moved.items():
        gateway = _remove_gateway(config, folder.servers_file(place), undoing)
        lists = [one for one in server_lists(servers.value) if not project_of(one)]
        undoing.other_keys += (key for key in servers.value if all(key != one[0] for one in lists))
        for inner in lists:
            _give_back(servers.open(inner), config.open(place), folder.servers_file(place), gateway, undoing)
        config.open(place).keep_comments(*servers.comments_outside(lists))
    is_untouched = fingerprint(before) == folder.record.fingerprint and folder.backed_up(folder.file).exists()
    undoing.after = read_bytes(folder.backed_up(folder.file)) if is_untouched else _checked(config)
    return undoing


def _set_up_under_another_path(file: Path) -> SetupFolder:
    """A file that has been moved, or was named through a link, still has the entry that leads to its servers."""
    for folder in map(SetupFolder, SetupFolder.files_set_up()):
        if _starts_gateway(file, folder):
            if _starts_gateway(folder.file, folder) and not folder.file.samefile(file):
                raise InputError(f"{file} has a copy of the gateway's entry in {folder.file}, which was set up")
            folder.file = file
            return folder
    raise InputError(f"{file} has not been set up, so there is nothing to undo")


def _starts_gateway(file: Path, folder: SetupFolder) -> bool:
    config = ConfigText(_content(file), str(file)).value
    lists = objects([dig(config, place) for place in server_lists(config)])
    return any(find_gateway(one, folder.servers_file(place)) for place in folder.record.places for one in lists)


def _remove_gateway(config: ConfigText, servers_file: Path, undoing: Undoing) -> Json:
    """Gives its entry, or the first if there are copies."""
    first: Json = {}
    places: list[Place] = server_lists(config.value)
    for place in places:
        entries = dict(listed) if isinstance(listed := dig(config.value, place), dict) else {}
        while name := find_gateway(entries, servers_file):  # a copy would start on a file that is gone
            member = config.open(place).members.pop(name)
            config.open(place).keep_comments(member.before, member.after)
            undoing.removed.append((name, added_settings(entries.pop(name))))
            first = first or member.value
    return first


def _give_back(behind: ObjectText, listed: ObjectText, servers_file: Path, gateway: Json, undoing: Undoing) -> None:
    for name, member in behind.members.items():
        if dig(member.value, ("openapi",)):
            undoing.left.append((name, servers_file))
        elif name in listed.members and listed.members[name].value == member.value:
            listed.keep_comments(member.before, member.after)
        else:
            taken = {*listed.members, *behind.members}
            new_name = _free_name(f"{name}-from-gateway", taken) if name in listed.members else name
            text = with_values_of(gateway, member.rest)  # they would go with the gateway's entry
            listed.adopt(new_name, replace(member, rest=text))
            undoing.unfilled += [new_name] * keeps_variables(undoing.folder.file, text)
            undoing.returning.append((name, new_name))
            undoing.limited += [(new_name, key) for key in _LIMITING_KEYS if _limits(member.value, key)]
    listed.keep_comments(behind.opening, behind.closing)


def _limits(entry: object, key: str) -> bool:
    return dig(entry, (key,)) is False if key == "enabled" else bool(dig(entry, (key,)))


def _free_name(name: str, taken: Collection[str]) -> str:
    return next(one for number in count(1) if (one := f"{name}-{number}" if number > 1 else name) not in taken)


def _checked(config: ConfigText) -> bytes:
    """Nothing is written that cannot be read again."""
    return ConfigText(config.to_bytes(), config.name).data


def _content(path: Path) -> bytes:
    return read_bytes(path) if has_content(path) else b""


def _check_unchanged(path: Path, before: bytes) -> None:
    if _content(path) != before:
        raise InputError(f"{path} was written meanwhile, so it was not changed; close the client and run this again")


def _replace(path: Path, before: bytes, after: bytes) -> None:
    _check_unchanged(path, before)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, after, new_mode=0o600)
