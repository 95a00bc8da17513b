"""What a run will ask: its options, their defaults, and the manifest that they lead to."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from bfclkit.agents.endpoint import Endpoint
from bfclkit.api.config import Config
from bfclkit.api.gates import Checks
from bfclkit.api.opening import Opener, Source
from bfclkit.api.options import check_count, check_label, continued
from bfclkit.api.steering import Progression
from bfclkit.api.stored import KIND
from bfclkit.api.subject import Subject, choose_subject, redactor_for
from bfclkit.bfcl import categories, release, sampling
from bfclkit.bfcl.categories import CATEGORIES, FORMAT_SENSITIVITY, GROUPS
from bfclkit.bfcl.codecs import MODES
from bfclkit.bfcl.data import RELEASE_DATA, Benchmark, Sample, open_benchmark
from bfclkit.bfcl.search import SearchEngine
from bfclkit.bfcl.suite import BFCLSuite
from bfclkit.bfcl.usage import Prices, checked_prices
from bfclkit.core.collector import collector_paused
from bfclkit.core.errors import InputError, suggest
from bfclkit.core.scorecard import Scorecard
from bfclkit.core.secrets import Redactor, secrets_in_url
from bfclkit.core.text import say
from bfclkit.engine.cluster import Cluster
from bfclkit.engine.manifest import Manifest
from bfclkit.engine.store import Project

_DEFAULT_SELECTION = {"samples": 5, "shuffle_seed": 0, "first": False}


@dataclass(frozen=True)
class RunOptions:
    """What is None takes the resumed run's value, or else the default."""

    category: str | Sequence[str] | None = None
    samples: int | None = None
    seed: int | None = None
    first: bool | None = None
    mode: str | None = None
    model_name: str | None = None
    repeats: int | None = None
    concurrency: int | None = None
    resume: bool | str | Path = False
    official: bool = True
    dry_run: bool = False
    progressive: bool | str | Sequence[int] = False
    progressive_threshold: float | str | None = None
    fail_under: float | str | None = None
    baseline: Source | None = None
    max_drop: float | str | None = None
    junit: str | Path | None = None
    leaderboard: bool | str | Path | None = None
    ray: bool | str = False
    ray_workers: int | None = None
    ray_gpus: float = 0.0
    input_price: float | None = None
    output_price: float | None = None
    search_url: str | None = field(default=None, repr=False)
    data: str | Path | Benchmark | None = None
    project_root: str | Path | None = None
    config: str | Path | None = None
    endpoint: Endpoint = field(default_factory=Endpoint)

    def __post_init__(self) -> None:
        for name, least in (("samples", 0), ("repeats", 1), ("concurrency", 1)):
            check_count(name, getattr(self, name), least)
        if self.mode is not None and self.mode not in MODES:
            raise InputError(f"There is no mode {self.mode!r}. {suggest(self.mode, MODES)}")
        check_label(self.model_name)
        if self.search_url and not self.search_url.startswith(("http://", "https://")):
            raise InputError("--search-url must start with http:// or https://.")


@dataclass(frozen=True)
class Plan:
    project: Project
    subject: Subject
    suite: BFCLSuite
    manifest: Manifest
    folder: Path | None
    """That of the run to resume."""
    checks: Checks
    stages: list[set[str]]
    threshold: float
    """The accuracy at which the next stage is begun."""
    cluster: Cluster | None
    redactor: Redactor


@collector_paused()
def plan_run(agent: Any, options: RunOptions) -> Plan:
    project = Project(options.project_root)
    config = Config(project.root, options.config)
    names = None if options.category is None else categories.resolve(options.category)
    label = options.model_name
    progression = Progression.of(options.progressive, options.progressive_threshold)

    resumed = None
    if options.resume:
        if options.resume is not True:
            folder: Path | None = project.find_run(options.resume)
        else:
            label = label or choose_subject(agent, options.endpoint, config, None).name
            folder = project.latest_run(label, KIND)
        if folder is None:
            raise InputError(f"{label!r} has no run in {project.results}. Leave --resume out.")
        resumed = folder, Manifest.load(folder)
    earlier = resumed[1] if resumed else None
    subject = choose_subject(agent, options.endpoint, config, label, resumed)
    mode = _mode(options.mode or (earlier.identity.get("mode") if earlier else None), subject)

    stored = earlier.options if earlier else {}
    benchmark = open_benchmark(options.data or stored.get("data_source"), project.root)
    opener = Opener(project.root, bfcl_data_dir=options.data)
    checks = Checks.open(
        opener,
        KIND,
        options.fail_under,
        options.baseline,
        options.max_drop,
        options.junit,
        options.leaderboard,
        resumed[0] if resumed else None,
    )
    baseline = checks.baseline.scorecard if checks.baseline else None
    of_baseline = [name for name in GROUPS["all"] if baseline and name in baseline.by_category]
    names = names or list(earlier.planned if earlier else of_baseline or ["simple_python"])
    selection, fixed = _selection(options, earlier, baseline)
    kept = earlier.planned if earlier else {}
    chosen = _choose(benchmark, _runnable(names, mode), selection, kept, fixed)
    ids = [sample["id"] for samples in chosen.values() for sample in samples]
    checks.require_shared_samples(KIND, resumed[0] if resumed else None, ids)
    search, search_keys = None, secrets_in_url(options.search_url or "")
    if any(CATEGORIES[name].kind == "web_search" for name in chosen):
        key = None if options.search_url else config.variable("SERPAPI_API_KEY")
        search = SearchEngine(options.search_url, key.value if key else None)
        search_keys += [key.value] if key else []

    hashes = {name: benchmark.data_hash(name) for name in chosen}
    is_official = all(value.startswith(RELEASE_DATA) for value in hashes.values())
    manifest = Manifest(
        kind=KIND,
        label=label or (earlier.label if earlier else subject.name),
        created=datetime.now(timezone.utc).isoformat(),
        identity={
            **subject.identity(),
            "mode": mode,
            "data": release.REQUIREMENT if is_official else "custom, not the release's",
        },
        options={
            **subject.options(),
            **selection,
            "data_source": None if benchmark.is_release else benchmark.source,
            "search": search.name if search else None,
            "prices": list(_prices(options, config) or ()) or stored.get("prices"),
        },
        repeats=max(int(options.repeats or 1), earlier.repeats if earlier else 1),
        open_gates=checks.names,
        data_hashes=hashes,
        sizes={name: len(benchmark.samples(name)) for name in chosen},
        planned={name: [sample["id"] for sample in samples] for name, samples in chosen.items()},
    )
    if resumed is not None:
        manifest = _continuing(*resumed, manifest)
    suite = BFCLSuite(benchmark, chosen, mode, search)
    stages = [
        {s["id"] for some in chosen.values() for s in _pick(some, selection | {"samples": size})}
        for size in progression.sizes
    ]
    folder = resumed[0] if resumed else None
    return Plan(
        project,
        subject,
        suite,
        manifest,
        folder,
        checks,
        stages,
        progression.threshold,
        _cluster(options),
        redactor_for([subject], lambda: list(suite.samples.values()), search_keys),
    )


def _cluster(options: RunOptions) -> Cluster | None:
    if options.ray:
        address = None if options.ray is True else options.ray
        return Cluster(address, options.ray_workers, options.ray_gpus)
    if options.ray_workers or options.ray_gpus:
        raise InputError("--ray-workers and --ray-gpus need --ray.")
    return None


def _mode(wanted: str | None, subject: Subject) -> str:
    if wanted == "fc" and subject.takes_text:
        raise InputError(
            "An agent that takes a prompt cannot be sent tools. Leave the mode out, or use prompt."
        )
    return wanted or ("agent" if subject.takes_text else "fc")


def _runnable(names: list[str], mode: str) -> list[str]:
    if FORMAT_SENSITIVITY not in names or mode == "prompt":
        return names
    if len(names) == 1:
        raise InputError(f"{FORMAT_SENSITIVITY} is for prompt mode only. Add --mode prompt.")
    say(f"{FORMAT_SENSITIVITY} is skipped: it is for --mode prompt only.")
    return [name for name in names if name != FORMAT_SENSITIVITY]


def _selection(
    options: RunOptions, earlier: Manifest | None, baseline: Scorecard | None
) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """How samples are picked; and, by category, the ids to take where no option picks them."""
    flags = {"samples": options.samples, "shuffle_seed": options.seed, "first": options.first}
    given = {name: value for name, value in flags.items() if value is not None}
    inherited: Mapping[str, Any] = {}
    fixed: dict[str, list[str]] = {}
    if earlier is not None:
        inherited, fixed = earlier.options, earlier.planned
    elif baseline is not None:
        inherited = {"samples": 0} | baseline.settings
        fixed = {name: [t.id for t in trials] for name, trials in baseline.by_category.items()}
    if options.progressive and baseline is None:
        given = {"samples": 0} | given
    selection = {
        name: type(default)(given.get(name, inherited.get(name, default)) or 0)
        for name, default in _DEFAULT_SELECTION.items()
    }
    return selection, {} if given else fixed


def _choose(
    benchmark: Benchmark,
    names: list[str],
    selection: dict[str, Any],
    kept: dict[str, list[str]],
    fixed: dict[str, list[str]],
) -> dict[str, list[Sample]]:
    """A resumed run can grow, and never loses a sample."""
    chosen = {}
    for name in categories.resolve([*names, *kept]):
        samples = benchmark.samples(name)
        ids = set(kept.get(name, ()))
        if name in names:
            ids.update(fixed.get(name) or (sample["id"] for sample in _pick(samples, selection)))
        chosen[name] = [sample for sample in samples if sample["id"] in ids]
    return chosen


def _pick(samples: list[Sample], selection: dict[str, Any]) -> list[Sample]:
    count, seed, first = (selection[key] for key in _DEFAULT_SELECTION)
    return sampling.choose(samples, count, seed, first=first)


def _prices(options: RunOptions, config: Config) -> Prices | None:
    return checked_prices(
        *(
            config.value("model", name) if (given := getattr(options, name)) is None else given
            for name in ("input_price", "output_price")
        )
    )


def _continuing(folder: Path, earlier: Manifest, now: Manifest) -> Manifest:
    differences = []
    if earlier.options.get("search") not in (None, now.options["search"]):
        differences.append(
            f"web search was by {earlier.options['search']}, and is now by {now.options['search']}"
        )
    differences += [
        f"the data of {name} has changed"
        for name, digest in earlier.data_hashes.items()
        if now.data_hashes[name] != digest
    ]
    return continued(folder, earlier, now, differences)
