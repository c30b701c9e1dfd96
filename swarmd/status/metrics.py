"""The status report in Prometheus's format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from swarmd.runtime.supervisor import State


def gauge(name: str, meaning: str, values: Mapping[Any, float] | float, *labels: str) -> Metric:
    family = GaugeMetricFamily(f"swarmd_{name}", meaning, labels=labels)
    for key, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric(key if isinstance(key, tuple) else [key], value)
    return family


@dataclass
class Metrics(Collector):
    """What is unknown, such as the pool before the first fetch, is absent rather than zero."""

    report: Mapping[str, Any]

    def collect(self) -> Iterator[Metric]:
        report = self.report

        def column(part: str, field: str) -> dict[str, Any]:
            return {name: row[field] for name, row in report.get(part, {}).items() if row[field] is not None}

        states = {(arm, each.value): each == state for arm, state in column("arms", "state").items() for each in State}
        paused = {name: state != "ready" for name, state in column("providers", "state").items()}
        yield gauge("healthy", "1 while no arm is stuck.", report["healthy"])
        yield gauge("arm_state", "1 for the state that each arm is in.", states, "arm", "state")
        yield gauge("goals", "Goals on main.", report["pool"], "status")
        yield gauge("workers", "The worker budget.", report["workers"])
        yield gauge("workers_busy", "Workers in use.", len(report["running"]))
        oldest = max((work["seconds"] for work in report["running"]), default=0)
        yield gauge("oldest_work_seconds", "The age of the oldest running work.", oldest)
        for field in ("cap", "running", "queued"):
            yield gauge(f"lane_{field}", f"Maintenance jobs: {field}.", column("lanes", field), "lane")
        yield gauge("store_up", "1 while the store answers.", "store_error" not in report)
        yield gauge("provider_paused", "1 while a provider may not start a run.", paused, "provider")
        yield gauge("spend", "Charged in the last 24 hours.", column("spend", "used"), "unit")
        yield gauge("spend_cap", "The most that may be charged in 24 hours.", column("spend", "cap"), "unit")
        if "unpublished" in report:
            yield gauge("unpublished", "Finished changes that are not on main yet.", len(report["unpublished"]))
        if forge := report["forge"]:
            yield CounterMetricFamily("swarmd_forge_requests", "Requests sent to the forge.", forge["requests"])
            if forge["remaining"] is not None:
                yield gauge("forge_quota_remaining", "Requests that the forge still allows.", forge["remaining"])
