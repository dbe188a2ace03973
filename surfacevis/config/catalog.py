"""Finding versions by name: the user's own, the packaged ones, and those that an import made."""

import re
from pathlib import Path
from typing import Any

from surfacevis.config import yaml_file
from surfacevis.config.classes import Classes
from surfacevis.config.schema import Layers
from surfacevis.config.version import Amount, ChunkRecipe, Version
from surfacevis.errors import UserError, nearest

_PACKAGE = Path(__file__).parent.parent
PACKAGED = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
MAX_EXTENDS = 50


def _version_files(folder: Path) -> dict[str, Path]:
    files = sorted(folder.glob("[!.]*"))
    return {path.stem: path for path in files if path.suffix.lower() in (".yaml", ".yml")}


def _natural_order(name: str) -> list[Any]:
    return [int(part) if part.isdecimal() else part.lower() for part in re.split(r"(\d+)", name)]


class Catalog:
    def __init__(self, own_folder: Path, annotations: Path, classes: Classes) -> None:
        self._packaged = _version_files(PACKAGED)
        self._files = self._packaged | _version_files(own_folder)
        self._annotations = annotations
        self._classes = classes
        self._loaded: dict[str, Version] = {}

    def names(self) -> list[str]:
        imported = (ledger.parent.name for ledger in self._annotations.glob("*/ledger"))
        return sorted({*self._files, *imported}, key=_natural_order)

    def has_recipe(self, name: str) -> bool:
        """False for a version that exists only through an import."""
        return name in self._files

    def own_file(self, name: str) -> Path | None:
        """The recipe's file, if it is the user's and not a packaged one."""
        return self._files.get(name) if self._files.get(name) != self._packaged.get(name) else None

    def find(self, typed: str) -> str | None:
        """The name that `typed` means, in any letter case or as the original spells it: V5, v5x, V1_0."""
        if typed in self._files:
            return typed
        known = {name.lower(): name for name in self.names()}
        typed = typed.strip().lower()
        number = re.sub("[_,]", ".", typed.removeprefix("v"))
        return known.get(typed) or known.get(f"v{number}" if "." in number else f"v0.{number}")

    def __getitem__(self, typed: str) -> Version:
        name = self._name(typed, "")
        if name not in self._loaded:
            self._loaded[name] = self._load(name)
            try:
                self._check_references(self._loaded[name])
            except UserError:
                del self._loaded[name]
                raise
        return self._loaded[name]

    def resolve(self, reference: str) -> tuple[Version, str | None]:
        """The version and chunk that `V` or `V/chunk` names."""
        name, _, chunk = reference.partition("/")
        return self[name], chunk or None

    def builds_on(self, version: Version) -> list[str]:
        names = (self._name(reference.partition("/")[0], "") for reference in version.references)
        return [name for name in dict.fromkeys(names) if name != version.name]

    def _name(self, typed: str, where: str) -> str:
        name = self.find(typed)
        if name is None:
            hint = nearest(typed, self.names())
            raise UserError(f"{where}There is no version '{typed}'. {hint} `surfacevis versions` lists them.")
        return name

    def _load(self, name: str) -> Version:
        if name not in self._files:
            return Version(name=name, description="Has no recipe: imported, or its file was removed")
        path = self._files[name]
        files = self._extended_files(path, ())
        own_parents = [file.name for file in files if file != path and file not in self._packaged.values()]
        where = f"{path} (with {', '.join(own_parents)})" if own_parents else path
        version = yaml_file.validate(Layers([*files.values(), {"name": name}]), Version, where)
        if self._classes.renamed:
            version = _with_current_names(version, self._classes)
        if self.own_file(name):
            self.check_classes(version)
        return version

    def _extended_files(self, path: Path, children: tuple[Path, ...]) -> dict[Path, dict[str, Any]]:
        """The contents of the files that this one extends, furthest first, and last its own."""
        if path in children or len(children) > MAX_EXTENDS:
            chain = " → ".join(file.stem for file in (*children, path))
            raise UserError(f"{children[-1]}: 'extends' forms a cycle or a chain of over {MAX_EXTENDS}: {chain}.")
        content = yaml_file.read(path)
        if not content:
            raise UserError(f"{path} is empty. Start it with a line such as 'extends: city', or delete it.")
        if not content.get("extends"):
            return {path: content}
        parent = self._name(str(content["extends"]), f"{path}: extends: ")
        if parent not in self._files:
            raise UserError(f"{path}: extends: '{parent}' was imported and has no recipe to extend.")
        # A user's file may adjust the packaged version of the same name.
        parent_path = self._packaged.get(parent, path) if self._files[parent] == path else self._files[parent]
        parents = self._extended_files(parent_path, (*children, path))
        for inherited in parents.values():
            inherited.pop("description", None)
            if content.get("chunks") is not None:
                inherited.pop("chunks", None)
        return parents | {path: content}

    def check_classes(self, version: Version) -> None:
        """Refuse a version that names a class that the workspace does not have."""
        types = list(self._classes.types)
        named = {"selection.classes": version.selection.classes}
        named |= {f"chunks.{name}.classes": list(chunk.classes) for name, chunk in version.chunks.items()}
        for key, names in (named | {"types": version.types, "review_types": version.review_types}).items():
            valid = [*self._classes.names, *types] if key in named else types
            for name in names or []:
                if name not in valid:
                    raise UserError(f"{self._files[version.name]}: {key}: '{name}' is no class. {nearest(name, valid)}")

    def _check_references(self, version: Version) -> None:
        where = f"{self._files.get(version.name)}: "
        for reference in (*version.references, *version.learn_from):
            self._name(reference.partition("/")[0], where)
        reached: set[str] = set()
        pending = [(version, version.name)]
        while pending:
            current, trail = pending.pop()
            direct = [*current.labels, *current.draws_from, *current.tiles.avoid, *filter(None, [current.top_up])]
            for source in {self._name(reference.partition("/")[0], where) for reference in direct} - reached:
                if source == version.name:
                    raise UserError(f"{where}{version.name} builds on itself: {trail} → {source}. Remove one link.")
                reached.add(source)
                pending.append((self[source], f"{trail} → {source}"))


def _with_current_names(version: Version, classes: Classes) -> Version:
    """A recipe may go on using a class's former name. Where classes were merged, their chunk sizes add up."""

    def current(names: list[str] | None) -> list[str] | None:
        return names and list(dict.fromkeys(map(classes.current_name, names)))

    def sizes(chunk: ChunkRecipe) -> dict[str, Amount]:
        merged: dict[str, Amount] = {}
        for typed, size in chunk.classes.items():
            name = classes.current_name(typed)
            before = merged.get(name, 0)
            merged[name] = "all" if size == "all" or before == "all" else before + size
        return merged

    changes = {
        "types": current(version.types),
        "review_types": current(version.review_types),
        "selection": version.selection.model_copy(update={"classes": current(version.selection.classes)}),
        "chunks": {name: chunk.model_copy(update={"classes": sizes(chunk)}) for name, chunk in version.chunks.items()},
    }
    return version.model_copy(update=changes)
