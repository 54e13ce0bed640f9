"""Comparing two registered versions for the gate: each is loaded from the registry and paints the same photos."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from PIL import Image, ImageOps
from safetensors import SafetensorError

from txst.data.names import fold
from txst.errors import UserError
from txst.ops.events import progress_reporter
from txst.ops.mlflow.lineage import Version
from txst.product import Download
from txst.style.config import Params
from txst.style.curation.dataset import read_photos
from txst.style.evaluation import gate, prompt_gate
from txst.style.evaluation.evaluator import Evaluator
from txst.style.evaluation.prompt_gate import CAPTIONS, KEYS, Kind
from txst.style.evaluation.recognition import PaintedSet
from txst.style.evaluation.report import cell
from txst.style.evaluation.sampling import Rotation
from txst.style.inference.stylizer import Stylizer, check_prompts
from txst.support.console import some
from txst.support.pages import render, with_verdict
from txst.versions.verdicts import Verdict

SHOWN_STYLES = 8
SHOWN_PHOTOS = 2


class Comparison:
    def __init__(self, test_set: Path, params: Params, download: Download) -> None:
        self.build, self.params, self.download = test_set / "build", params, download
        self.models: dict[int, Stylizer] = {}
        self.unseen: dict[int, dict[Kind, PaintedSet]] = {}

    @cached_property
    def evaluator(self) -> Evaluator:
        """In fp32, so that a processor with bf16 and one without give the same verdict."""
        runtime = self.params.runtime.model_copy(update={"precision": "fp32"})
        return Evaluator.of(self.build, self.params.model_copy(update={"runtime": runtime}))

    def load(self, version: Version) -> Stylizer:
        """With the tuned engine wherever that takes every prompt, so that a machine with a GPU paints the same."""
        if version.number not in self.models:
            folder = self.download(version)
            with _reporting_failure(version, "load from the registry"):
                takes_every_prompt = (folder / "export" / "prompt.onnx").is_file()
                self.models[version.number] = Stylizer.load(folder, "tuned" if takes_every_prompt else "auto")
        return self.models[version.number]

    def smoke_test(self, version: Version) -> None:
        stylizer, photo = self.load(version), Image.radial_gradient("L").resize((64, 64)).convert("RGB")
        with _reporting_failure(version, "paint"):
            for embedding in check_prompts(stylizer, photo):
                stylizer.paint(photo, embedding)

    def decide(
        self,
        challenger: Version,
        champion: Version | None,
        last_checked: Mapping[str, int] | None = None,
        baseline: Version | None = None,
    ) -> gate.Decision:
        ours = self.evaluator.candidate(self.load(challenger))
        if not ours.styles:
            raise UserError(
                f"The judge knows none of version {challenger.number}'s styles, so the gate cannot score it."
            )
        theirs = self.evaluator.candidate(self.load(champion)) if champion else None
        judged = self.evaluator.judge.card.judged(self.params.gate.min_judge_recall)
        photos, rotation = len(self.evaluator.photos), Rotation(challenger.number, last_checked or {})
        budget = self.params.evaluate.max_pictures
        scores = gate.score_candidates(ours, theirs, judged, photos, budget, rotation, progress_reporter("checks"))
        textures = {style.name for style in self.evaluator.judge.card.styles if style.kind == "textures"}
        styles = gate.decide(*scores, judged, self.params.gate, textures)
        # The champion's pictures matter only where the challenger has some to compare them with.
        prompts = self._prompt_scores(challenger, prompt_gate.floors(self.params.gate))
        rival = self._prompt_scores(champion, prompts.sets) if champion else None
        decision = prompt_gate.decide(styles, prompts, rival, self.params.gate)
        decision = decision.with_faults(self._dropped_styles(champion) if champion else [])
        if baseline:
            earlier = self.evaluator.candidate(self.load(baseline)).judgements(scores[0].sample)
            title = f"its from-scratch ancestor, version {baseline.number},"
            decision = decision.with_faults(gate.drops(scores[0].sample, earlier, title, self.params.gate, textures))
        checked = f"Checked {len(decision.per_class):,} of its {len(ours.styles):,} styles, with {photos} photos."
        return replace(decision, reasons=[*decision.reasons, checked, gate.LEGEND])

    def added_to(self, page: str, verdict: Verdict) -> str:
        if verdict.champion is None:
            return with_verdict(page, verdict)
        # Those that fell most come first, but after the new ones, which have no score for the champion.
        changes = {style: score["challenger"] - score.get("champion", 2) for style, score in verdict.per_class.items()}
        styles = sorted(changes, key=changes.__getitem__)[:SHOWN_STYLES]
        rows = []
        for item in range(min(SHOWN_PHOTOS, len(self.evaluator.photos))):
            for role, number in (("Champion", verdict.champion), ("Challenger", verdict.version)):
                model = self.models[number]
                places = self.evaluator.styles_of(model)
                pictures = [
                    cell(self.evaluator.paint(model, places[s], [item])[0]) if s in places else None for s in styles
                ]
                rows.append((f"{role}, version {number}", pictures))
        tables = self._prompt_tables(verdict.champion, verdict.version)
        details = render("style/templates/comparison.html", verdict=verdict, styles=styles, rows=rows, tables=tables)
        return with_verdict(page, verdict, details)

    def side_by_side(self, versions: Sequence[Version]) -> str:
        """An HTML table of the versions' pictures. The styles that only one of them has come first."""
        models, side = {version.title: self.load(version) for version in versions}, self.params.evaluate.side
        photos = [ImageOps.fit(sample.image(), (side, side)) for sample in read_photos(self.build).test[:SHOWN_PHOTOS]]
        counts = Counter(style for model in models.values() for style in model.styles)
        unshared, shared = ([style for style in counts if (counts[style] > 1) == kind] for kind in (False, True))
        styles = [*unshared[: max(SHOWN_STYLES // 2, SHOWN_STYLES - len(shared))], *shared][:SHOWN_STYLES]

        def row(model: Stylizer, photo: Image.Image) -> list[bytes | None]:
            places = {style: place for place, style in enumerate(model.styles)}
            return [cell(model.paint(photo, model.info.embedding(places[s]))) if s in places else None for s in styles]

        rows = [(title, cell(photo), row(model, photo)) for photo in photos for title, model in models.items()]
        return render("style/templates/side_by_side.html", styles=styles, rows=rows)

    def _dropped_styles(self, champion: Version) -> list[str]:
        """The challenger's judge does not know the styles that only the champion's data has."""
        known = {fold(name) for style in self.evaluator.judge.card.styles for name in (style.name, *style.aliases)}
        dropped = some([style.name for style in self.load(champion).info.styles if style.key not in known])
        fault = f"It lacks {dropped}, which the champion paints. To drop a style, use `txst data remove STYLE`."
        return [fault] if dropped else []

    def _prompt_scores(self, version: Version, kinds: Iterable[Kind]) -> prompt_gate.PromptScores:
        """A model that takes no free text maps a painting to its trained styles, so neither set applies to it."""
        model = self.models[version.number]
        takes_free_text = model.info.takes_free_text
        sets = self.unseen[version.number] = self.evaluator.paint_sets(model, kinds if takes_free_text else ())
        return prompt_gate.PromptScores(takes_free_text, {kind: painted.recognition for kind, painted in sets.items()})

    def _prompt_tables(self, champion: int, challenger: int) -> list[dict[str, object]]:
        """Both models' pictures of the first photo, the prompts that fell most first."""
        tables: list[dict[str, object]] = []
        for kind, theirs in self.unseen.get(champion, {}).items():
            ours = self.unseen[challenger][kind]
            before, after = (painted.recognition.recognised.mean(1) for painted in (theirs, ours))
            places = (after - before).argsort(kind="stable")[:SHOWN_STYLES].tolist()
            rows = {
                f"{role}, version {number}": [cell(painted.pictures[place][0]) for place in places]
                for role, number, painted in (("Champion", champion, theirs), ("Challenger", challenger, ours))
            }
            columns = [(ours.prompts.titles[place], before[place], after[place]) for place in places]
            tables.append({"key": KEYS[kind], "caption": CAPTIONS[kind], "columns": columns, "rows": rows})
        return tables


@contextmanager
def _reporting_failure(version: Version, action: str) -> Iterator[None]:
    try:
        yield
    except (UserError, OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise UserError(f"Version {version.number} does not {action}, so no alias moved: {error}") from error
