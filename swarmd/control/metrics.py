"""The status report in Prometheus's format."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from swarmd.control.reports import StatusReport
from swarmd.runtime.supervisor import ArmState


def gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"swarmd_{name}", meaning, value)


def gauges(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"swarmd_{name}", meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


@dataclass
class Metrics(Collector):
    """What is unknown, such as the pool before the first fetch, is absent rather than zero."""

    report: StatusReport

    def collect(self) -> Iterator[Metric]:
        report = self.report
        yield gauge("healthy", "1 while no arm is stuck.", report["healthy"])
        yield self._arm_states()
        yield gauges("goals", "Goals on main.", "status", report["pool"])
        yield gauge("workers", "The worker budget.", report["workers"])
        yield gauge("workers_busy", "Workers in use.", len(report["running"]))
        oldest = max((work["seconds"] for work in report["running"]), default=0)
        yield gauge("oldest_work_seconds", "The age of the oldest running work.", oldest)
        yield from self._from_the_store()
        if forge := report["forge"]:
            yield CounterMetricFamily("swarmd_forge_requests", "Requests sent to the forge.", forge["requests"])
            if forge["remaining"] is not None:
                yield gauge("forge_quota_remaining", "Requests that the forge still allows.", forge["remaining"])

    def _arm_states(self) -> Metric:
        family = GaugeMetricFamily("swarmd_arm_state", "1 for the state that each arm is in.", labels=["arm", "state"])
        for name, arm in self.report["arms"].items():
            for state in ArmState:
                family.add_metric([name, state.value], state == arm["state"])
        return family

    def _from_the_store(self) -> Iterator[Metric]:
        report = self.report
        lanes, spend = report.get("lanes", {}), report.get("spend", {})
        for count in ("cap", "running", "queued"):
            by_lane = {name: lane[count] for name, lane in lanes.items()}
            yield gauges(f"lane_{count}", f"Maintenance jobs: {count}.", "lane", by_lane)
        yield gauge("store_up", "1 while the store answers.", "store_error" not in report)
        paused = {name: provider["state"] != "ready" for name, provider in report.get("providers", {}).items()}
        yield gauges("provider_paused", "1 while a provider may not start a run.", "provider", paused)
        used = {unit: each["used"] for unit, each in spend.items()}
        yield gauges("spend", "Charged in the last 24 hours.", "unit", used)
        caps = {unit: each["cap"] for unit, each in spend.items()}
        yield gauges("spend_cap", "The most that may be charged in 24 hours.", "unit", caps)
        if "unpublished" in report:
            yield gauge("unpublished", "Finished changes that are not on main yet.", len(report["unpublished"]))
