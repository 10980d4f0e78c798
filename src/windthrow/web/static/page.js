// Draws charts as they enter the viewport, switches between a report's keys, and refreshes a live page.
"use strict";

const REFRESH_INTERVAL_MS = 3000, REQUEST_TIMEOUT_MS = 10000;

const chartObserver = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    chartObserver.unobserve(target);
    drawChart(target);
  }
}, { rootMargin: "600px" });

function observeCharts() {
  chartObserver.disconnect();
  document.querySelectorAll(".chart").forEach((chart) => chartObserver.observe(chart));
}

function showSelectedPanel() {
  const panels = [...document.querySelectorAll(".panel")];
  const selected = panels.find((panel) => `#${panel.id}` === location.hash) ?? panels[0];
  for (const panel of panels) panel.hidden = panel !== selected;
  if (location.hash) selected?.scrollIntoView({ block: "nearest" });
}

// Preserves the zoom, the expanded details and the scroll position of `current`.
function replaceSection(current, updated) {
  for (const plot of current.querySelectorAll(".plot")) {
    const name = plot.parentElement.dataset.name;
    const container = [...updated.querySelectorAll(".chart")].find((chart) => chart.dataset.name === name);
    if (container) container.append(plot);
    else Plotly.purge(plot);
  }
  for (const details of updated.querySelectorAll("details")) details.open = document.getElementById(details.id)?.open ?? details.open;
  const scrollTop = current.querySelector(".scrollable")?.scrollTop;
  current.replaceWith(updated);
  if (scrollTop) updated.querySelector(".scrollable")?.scrollTo(0, scrollTop);
}

function startAutoRefresh(button) {
  let isPaused = false, isPointerDown = false;
  const showState = (state) => {
    button.textContent = state;
    button.classList.toggle("stale", state !== "live");
  };
  const isSuspended = () => isPaused || isPointerDown || !getSelection().isCollapsed;
  button.addEventListener("click", () => showState((isPaused = !isPaused) ? "paused" : "live"));
  for (const type of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
    addEventListener(type, () => (isPointerDown = type === "pointerdown"), true);
  }

  async function refreshPage() {
    const response = await fetch(location.href, { cache: "no-store", signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS) });
    if (!response.ok) throw new Error(response.statusText);
    const updated = new DOMParser().parseFromString(await response.text(), "text/html");
    if (isSuspended()) return;
    document.title = updated.title;
    for (const section of updated.querySelectorAll("[data-refresh]")) {
      replaceSection(document.getElementById(section.id), document.adoptNode(section));
    }
    observeCharts();
    showState("live");
  }

  setTimeout(async function pollServer() {
    if (!document.hidden && !isSuspended()) await refreshPage().catch(() => showState("no answer from the worker"));
    setTimeout(pollServer, REFRESH_INTERVAL_MS);
  }, REFRESH_INTERVAL_MS);
}

observeCharts();
if (document.body.dataset.live === "true") {
  startAutoRefresh(document.getElementById("refresh-toggle"));
} else {
  addEventListener("hashchange", showSelectedPanel);
  showSelectedPanel();
}
