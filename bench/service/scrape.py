"""One reading of a server's Prometheus metrics."""

from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection

from prometheus_client import Metric
from prometheus_client.parser import text_string_to_metric_families

from .programs import PATIENCE_SECONDS


@dataclass(frozen=True)
class Scrape:
    text: str

    @classmethod
    def of(cls, address: str) -> "Scrape":
        with closing(HTTPConnection(address, timeout=PATIENCE_SECONDS)) as connection:
            connection.request("GET", "/metrics")
            return cls(connection.getresponse().read().decode())

    def metrics(self) -> dict[str, Metric]:
        """Winnow's own metrics, by their names on the page. The parser takes `_total` off a counter's name."""
        return {
            f"{metric.name}_total" if metric.type == "counter" else metric.name: metric
            for metric in text_string_to_metric_families(self.text)
            if metric.name.startswith("winnow_")
        }

    def total(self, name: str, **labels: str) -> float:
        """The sum of the series of `winnow_<name>` that have these labels. There must be one."""
        # Parsing the whole page takes 20 ms, which a caller that polls would take from the server under test.
        lines = [line for line in self.text.splitlines() if line.startswith(f"winnow_{name}")]
        values = [
            float(sample.value)
            for metric in text_string_to_metric_families("\n".join(lines))
            for sample in metric.samples
            if sample.name == f"winnow_{name}" and labels.items() <= sample.labels.items()
        ]
        if not values:
            raise KeyError(f"the server has no series winnow_{name}{labels}")
        return sum(values)

    def gain(self, earlier: "Scrape", name: str, **labels: str) -> float:
        return self.total(name, **labels) - earlier.total(name, **labels)

    def mean(self, earlier: "Scrape", histogram: str) -> float:
        """The mean of what a histogram has observed since `earlier`."""
        return self.gain(earlier, f"{histogram}_sum") / self.gain(earlier, f"{histogram}_count")
