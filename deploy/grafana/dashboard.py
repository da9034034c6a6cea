"""Builds dashboards/overlay.json: `make dashboard`.

Every node reports the whole fleet, so fleet panels never add nodes up. They show the view of one:
of those with fresh totals, one that counts the most hosts. No panel needs a recording rule.
"""

from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models.common import BigValueGraphMode
from grafana_foundation_sdk.models.dashboard import (
    DashboardCursorSync,
    DataSourceRef,
    Threshold,
    ThresholdsMode,
    VariableRefresh,
)

OUTPUT = Path(__file__).parent / "dashboards" / "overlay.json"
SOURCE = DataSourceRef("prometheus", "${datasource}")
FLEET = 'job="$job"'
NODES = 'job="$job", instance=~"$instance"'
WITNESS = (
    f"topk(1, overlay_fleet_nodes{{{FLEET}}} and on (instance) "
    f'overlay_fleet_aggregate_complete{{{FLEET}, aggregate="count()"}} == 1)'
)


def fleet(metric: str, by: str = "job", **labels: str) -> str:
    selector = ", ".join([FLEET, *(f'{name}="{value}"' for name, value in labels.items())])
    return f"max by ({by}) ({metric}{{{selector}}} and on (instance) {WITNESS})"


def total(aggregate: str) -> str:
    return fleet("overlay_fleet_aggregate", aggregate=aggregate)


def nodes(metric: str) -> str:
    return f"{metric}{{{NODES}}}"


def rate(metric: str, by: str = "instance") -> str:
    return f"sum by ({by}) (rate({nodes(metric)}[$__rate_interval]))"


def lookup_quantile(quantile: float) -> str:
    return f"histogram_quantile({quantile}, {rate('overlay_lookup_duration_seconds_bucket', 'le')})"


def figure(title: str, unit: str, query: str, red_from: float | None = None) -> stat.Panel:
    """The present value only, so that a fleet which nobody can see shows no data."""
    steps = [Threshold(None, "green")]
    if red_from is not None:
        steps.append(Threshold(red_from, "red"))
    return (
        stat.Panel()
        .title(title)
        .datasource(SOURCE)
        .unit(unit)
        .span(4)
        .height(4)
        .graph_mode(BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(dashboard.ThresholdsConfig().mode(ThresholdsMode.ABSOLUTE).steps(steps))
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())
    )


def graph(title: str, unit: str, queries_by_legend: dict[str, str]) -> timeseries.Panel:
    panel = timeseries.Panel().title(title).datasource(SOURCE).unit(unit).span(8).height(8)
    panel.legend(common.VizLegendOptions().show_legend(True))
    for index, (legend, query) in enumerate(queries_by_legend.items()):
        target = prometheus.Dataquery().ref_id(chr(ord("A") + index))
        panel.with_target(target.expr(query).legend_format(legend).range())
    return panel


def fleet_panels() -> list[stat.Panel | timeseries.Panel]:
    missing = "overlay_fleet_missing_nodes"
    standing = fleet("overlay_fleet_aggregate", by="aggregate, group, host")
    free, memory = total("sum(memory_free_gib)"), total("sum(memory_gib)")
    return [
        figure("Hosts", "none", fleet("overlay_fleet_nodes")),
        figure("Failed hosts", "none", fleet(missing, state="failed"), red_from=1),
        figure("Cores", "none", total("sum(cores)")),
        figure("Memory", "gbytes", memory),
        figure("CPU in use", "percent", total("avg(cpu_pct)"), red_from=90),
        figure("Age of the totals", "s", fleet("overlay_fleet_age_seconds")),
        graph(
            "Hosts up and missing",
            "none",
            {"up": fleet("overlay_fleet_nodes"), "{{state}}": fleet(missing, by="state")},
        ),
        graph("Mean CPU use", "percent", {"mean": total("avg(cpu_pct)")}),
        graph("Memory free", "gbytes", {"free": free, "installed": memory}),
        graph("Highest load", "none", {"load1": total("max(load1)")}),
        graph(
            "Hosts left out of each total",
            "none",
            {"{{aggregate}}": fleet("overlay_fleet_aggregate_excluded_nodes", by="aggregate")},
        ),
        graph(
            "Standing totals",
            "short",
            {"{{aggregate}} {{group}} {{host}}": standing},
        ),
        graph(
            "Hosts by policy",
            "none",
            {"{{policy}} {{state}}": fleet("overlay_policy_hosts", by="policy, signer, state")},
        ),
    ]


def node_panels() -> list[timeseries.Panel]:
    each = "{{instance}}"
    store = f"{nodes('overlay_store_used_bytes')} / {nodes('overlay_store_capacity_bytes')}"
    roles = f"sum by (role) ({nodes('overlay_tree_role')})"
    versions = f"count by (version) ({nodes('overlay_build_info')})"
    drops = f"{rate('overlay_dropped_total', 'reason')} or on () vector(0)"
    return [
        graph("Fleet size as each node sees it", "none", {each: nodes("overlay_fleet_nodes")}),
        graph("Routing table", "none", {each: nodes("overlay_routing_contacts")}),
        graph("Lookup time", "s", {"median": lookup_quantile(0.5), "p99": lookup_quantile(0.99)}),
        graph(
            "Traffic",
            "Bps",
            {
                f"{each} sent": rate("overlay_sent_bytes_total"),
                f"{each} received": rate("overlay_received_bytes_total"),
            },
        ),
        graph("Messages sent", "pps", {"{{kind}}": rate("overlay_sent_messages_total", "kind")}),
        graph("Datagrams dropped", "pps", {"{{reason}}": drops}),
        graph("Store in use", "percentunit", {each: store}),
        graph("Tree roles", "none", {"{{role}}": roles}),
        graph("Versions", "none", {"{{version}}": versions}),
    ]


def label_variable(label: str, title: str, selector: str = "") -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(label)
        .id(label)
        .label(title)
        .datasource(SOURCE)
        .query(f"label_values(overlay_build_info{selector}, {label})")
        .refresh(VariableRefresh.ON_TIME_RANGE_CHANGED)
    )


def render() -> str:
    instance = label_variable("instance", "Nodes", f"{{{FLEET}}}")
    board = (
        dashboard.Dashboard("Overlay")
        .uid("overlay")
        .tags(["overlay"])
        .time("now-1h", "now")
        .refresh("30s")
        .tooltip(DashboardCursorSync.CROSSHAIR)
        .with_variable(
            dashboard.DatasourceVariable("datasource")
            .id("datasource")
            .label("Source")
            .type("prometheus")
        )
        .with_variable(label_variable("job", "Fleet"))
        .with_variable(instance.multi(True).include_all(True).all_value(".*"))
    )
    for title, panels in ("Fleet", fleet_panels()), ("Scraped nodes", node_panels()):
        board.with_row(dashboard.Row(title))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for number, placed in enumerate(built.panels or [], start=1):
        placed.id_val = number
    return JSONEncoder(sort_keys=True, indent=2).encode(built) + "\n"


if __name__ == "__main__":
    OUTPUT.write_text(render(), encoding="utf-8")
