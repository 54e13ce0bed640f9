"""A workspace's collections: starting a workspace, and adding, listing and removing data."""

import os
import re
import shutil
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from txst import profiles
from txst.data.collection import DESCRIPTION_FILE, INDEX_FILE, Delivery, Index, collections_in
from txst.data.intake import Request, default_name, take_in
from txst.data.roster import Roster
from txst.data.sample import LICENSE, SHOWCASE, source_photo, write_sample
from txst.dubbing import sample as dubbing_sample
from txst.errors import UserError
from txst.names import Style, fold
from txst.ops import git, versioning
from txst.ops.lineage import Version
from txst.ops.scaffold import scaffold
from txst.ops.workspace import Workspace, require_empty
from txst.planning import read_params, registry_of
from txst.products import module_of
from txst.prompts import StyleFinder

ANY_KIND = ""  # of a style that only the registry still knows
# Of empty indexes alone, which a clone can lay again with no remote.
BLANK_DATA_HASH = "a69467ff60f06a026e86b5cd6f74448f.dir"
BLANK_DUBBING_HASH = "9bc2eac37cb861e90d795f01784bba30.dir"


@dataclass(frozen=True)
class Removal:
    collection: str | None = None
    style: Style | None = None
    withdrawn: tuple[Version, ...] = ()
    held: tuple[str, ...] = ()  # the styles in a removed collection


def init(root: Path, profile: str, *, sample: bool, pipeline: str = "retrain") -> Workspace:
    require_empty(root)
    if pipeline == "dubbing" and profile not in (profiles.DEFAULT, "compact"):
        raise UserError("--profile is for the style pipeline. For dubbing, set base.name in params.yaml.")
    existed = root.exists()
    try:
        workspace = _start_dubbing(root, sample) if pipeline == "dubbing" else _start_styles(root, profile, sample)
    except BaseException:
        for made in root.iterdir() if existed else [root]:
            shutil.rmtree(made, ignore_errors=True) if made.is_dir() else made.unlink(missing_ok=True)
        raise
    return workspace


def indexes(workspace: Workspace) -> dict[str, Index]:
    """Fetches the indexes alone, where a fresh clone lacks them."""
    versioning.recover(workspace)
    kinds = module_of(workspace, "config").KINDS
    if missing := [path for kind in kinds if not (path := workspace.data / kind / INDEX_FILE).exists()]:
        if versioning.data_hash(workspace) in (BLANK_DATA_HASH, BLANK_DUBBING_HASH):
            _lay_blank_data(workspace)
        else:
            versioning.pull(workspace, *missing)
    return {kind: Index.read(workspace.data / kind) for kind in kinds}


def add(workspace: Workspace, request: Request, name: str | None) -> tuple[Delivery, list[str]]:
    name = default_name(request.source) if name is None else name
    if (
        not re.fullmatch(r"[^./\\\x00-\x1f][^/\\\x00-\x1f]*", name)
        or name == INDEX_FILE
        or len(os.fsencode(name)) > 200
    ):
        raise UserError(f'"{name}" cannot name a collection. Give a plain folder name with --name.')
    if request.kind not in (known := indexes(workspace)):
        raise UserError(
            f"A workspace of the {workspace.pipeline} pipeline takes {', '.join(known)}; not {request.kind}."
        )
    index, folder = known[request.kind], workspace.data / request.kind
    if (folder / name).exists() or name.casefold() in {delivery.name.casefold() for delivery in index.collections}:
        raise UserError(
            f'data/{request.kind} has "{name}" already. Choose another name with --name, or remove that first.'
        )
    incoming = workspace.scratch / "incoming"
    shutil.rmtree(incoming, ignore_errors=True)  # what a killed add left
    (incoming / name).mkdir(parents=True)
    try:
        delivery, remarks = _take_in(workspace, request, incoming / name)
        with versioning.changing_data(workspace, f"Add {request.kind}: {name}", [folder / name, folder / INDEX_FILE]):
            (incoming / name).rename(folder / name)
            index.model_copy(update={"collections": (*index.collections, delivery)}).write(folder)
    finally:
        shutil.rmtree(incoming, ignore_errors=True)
    if removed := [style for style in delivery.styles if any(_is_named(gone, [style]) for gone in index.excluded)]:
        remarks.append(
            f"Removed earlier, and so left out: {', '.join(removed)}. "
            f"To allow one again, delete it from `excluded` in data/{request.kind}/{INDEX_FILE}."
        )
    return delivery, remarks


def remove(workspace: Workspace, name: str) -> Removal:
    """`name` is a collection, as NAME or KIND/NAME, or else a style."""
    known = indexes(workspace)
    found = [
        (kind, d.name)
        for kind, index in known.items()
        for d in index.collections
        if name in (d.name, f"{kind}/{d.name}")
    ]
    if len(found) > 1:
        raise UserError(f'"{name}" is ambiguous. Say {" or ".join(f"{kind}/{name}" for kind, _ in found)}.')
    if not found and workspace.pipeline == "dubbing":
        raise UserError(f'No collection is named "{name}". See `txst data list`.')
    if not found:
        return _remove_style(workspace, _find_style(workspace, known, name), known)
    (kind, collection), folder = found[0], workspace.data / found[0][0]
    if "/" not in name and any(fold(style) == fold(name) for d in known[kind].collections for style in d.styles):
        # Taking only the files away would leave models that know the style in service.
        return _remove_style(workspace, _find_style(workspace, known, name), known)
    with versioning.changing_data(
        workspace, f"Remove {kind}: {collection}", [folder / collection, folder / INDEX_FILE]
    ):
        remaining = tuple(delivery for delivery in known[kind].collections if delivery.name != collection)
        known[kind].model_copy(update={"collections": remaining}).write(folder)
    held = next(delivery.styles for delivery in known[kind].collections if delivery.name == collection)
    return Removal(collection=f"{kind}/{collection}", held=tuple(held) if workspace.pipeline != "dubbing" else ())


def _start_styles(root: Path, profile: str, sample: bool) -> Workspace:
    _lay_blank_data(workspace := scaffold(root, profiles.settings_of(profile, sample=sample)))
    if sample:
        source_photo(SHOWCASE).save(root / SHOWCASE)
    git.commit(root, "Start a txst workspace", ".")
    if sample:
        with tempfile.TemporaryDirectory() as folder:
            write_sample(Path(folder))
            for kind in ("photos", "artists"):
                add(workspace, Request(kind, str(Path(folder) / kind), license=LICENSE), f"sample-{kind}")
    return workspace


def _start_dubbing(root: Path, sample: bool) -> Workspace:
    _lay_blank_data(workspace := scaffold(root, {"pipeline": "dubbing"} | (dubbing_sample.SETTINGS if sample else {})))
    if sample:
        (root / "scene.srt").write_text(dubbing_sample.SCRIPT)
    git.commit(root, "Start a txst workspace", ".")
    if sample:
        with tempfile.TemporaryDirectory() as folder:
            dubbing_sample.write_sample(Path(folder) / "dialogue.csv")
            add(workspace, Request("corpus", folder), "sample")
    return workspace


def _take_in(workspace: Workspace, request: Request, folder: Path) -> tuple[Delivery, list[str]]:
    if workspace.pipeline != "dubbing":
        return take_in(request, folder)
    from txst.dubbing import intake

    return intake.take_in(request, folder, read_params(workspace).languages)


def _find_style(workspace: Workspace, known: dict[str, Index], name: str) -> Style:
    # Versions may still paint a style whose collection is gone.
    versions = registry_of(workspace, read_params(workspace)).versions()
    styles = {fold(s): Style(name=s, kind=ANY_KIND) for v in versions if v.lineage for s in v.lineage.styles}
    styles |= {style.key: style for index in known.values() for style in index.excluded}
    for kind, index in known.items():
        described = [workspace.data / kind / delivery.name / DESCRIPTION_FILE for delivery in index.collections]
        if missing := [path for path in described if not path.exists()]:
            versioning.pull(workspace, *missing)
        listed = {delivery.name: delivery.styles for delivery in index.collections}
        collections = [
            (collection, listed.get(collection.name, {})) for collection in collections_in(workspace.data / kind)
        ]
        styles |= {style.key: style for style in Roster(kind, collections, ()).styles.values()}
    candidates = list(styles.values())
    try:
        places = StyleFinder(candidates).find(name)
    except UserError as error:
        raise UserError(f'No collection is named "{name}". {error}') from error
    # Removing is no place for a loose match, such as a sentence or "Theo van Gogh" for Vincent.
    style = candidates[places[0]]
    if len(places) > 1 or not (_is_named(style, [name]) or f" {fold(name)} " in f" {style.key} "):
        raise UserError(f'"{name}" is not the name of one style. Did you mean "{style.name}"?')
    return style


def _remove_style(workspace: Workspace, style: Style, known: dict[str, Index]) -> Removal:
    registry = registry_of(workspace, read_params(workspace))
    # The registry first: if it is out of reach, nothing has changed and the command can be run again.
    affected = [v for v in registry.versions() if v.lineage and _is_named(style, v.lineage.seen)]
    for version in affected:
        if not version.withdrawn:
            registry.tag(version.number, "withdrawn", f"trained on {style.name}, which was removed")
    for kind in ("artists", "textures") if style.kind == ANY_KIND else (style.kind,):
        index, folder, excluded = known[kind], workspace.data / kind, style.model_copy(update={"kind": kind})
        if excluded not in index.excluded:
            with versioning.changing_data(workspace, f"Remove the style {style.name}", [folder / INDEX_FILE]):
                others = tuple(other for other in index.excluded if other.key != style.key)
                index.model_copy(update={"excluded": (*others, excluded)}).write(folder)
    return Removal(style=style, withdrawn=tuple(affected))


def _is_named(style: Style, names: Collection[str]) -> bool:
    return not {style.key, *map(fold, style.aliases)}.isdisjoint(map(fold, names))


def _lay_blank_data(workspace: Workspace) -> None:
    for kind in module_of(workspace, "config").KINDS:
        Index().write(workspace.data / kind)
    versioning.track(workspace, workspace.data)
