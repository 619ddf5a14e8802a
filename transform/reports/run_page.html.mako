<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>mindport verify</title>
<style>
  :root { color-scheme: light dark; font: 15px/1.5 system-ui, sans-serif; --good: light-dark(#1c7c44, #5cc585);
    --bad: light-dark(#bd2c2c, #ff8585); --faint: color-mix(in srgb, CanvasText 15%, Canvas); }
  body { margin: 0 auto; padding: 1.5rem; max-width: 84rem; overflow-wrap: anywhere; }
  h1 { font-size: 1.5rem; } h2 { margin: 1.8rem 0 .4rem; font-size: 1.1rem; }
  code { font: 13px ui-monospace, Menlo, Consolas, monospace; } h1 code { font-size: 1.1rem; }
  .verdict { padding: .1rem 1rem; border: 1px solid var(--faint); border-left: 6px solid var(--good); }
  .verdict.bad { border-left-color: var(--bad); } td.bad { color: var(--bad); font-weight: 600; }
  .charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(30rem, 100%), 1fr)); gap: 0 2rem; }
  svg { width: 100%; max-width: 44rem; font-size: 11px; fill: CanvasText; }
  svg line { stroke: var(--faint); } svg .mark { stroke: var(--bad); stroke-dasharray: 4 3; }
  polyline { fill: none; stroke: currentColor; stroke-width: 2; } circle { fill: currentColor; }
  .c0 { color: #2f7ed8; } .c1 { color: #e07b00; } .c2 { color: #2a9d64; } .c3 { color: #a05bc9; } .c4 { color: #888; }
  .c1 polyline { stroke-dasharray: 6 5; } .key { margin-right: 1rem; white-space: nowrap; }
  .scrolls { overflow-x: auto; } table { border-collapse: collapse; overflow-wrap: normal; }
  th, td { padding: .25rem 1.2rem .25rem 0; text-align: left; border-bottom: 1px solid var(--faint); }
  .grid th, .grid td { padding: 0 .2rem; border: 1px solid Canvas; font-size: 12px; font-weight: 400; }
  .grid td, .grid thead th { min-width: 1.4rem; text-align: center; }
  .shade { background: color-mix(in srgb, var(--bad) calc(var(--n) * var(--n) * 1.5%), var(--faint)); }
  span.shade { padding: .1rem .5rem; }
</style>
</head>
<body>
<h1>mindport verify: <code>${command}</code></h1>
<div class="verdict ${'' if verdict.same else 'bad'}">
  <p><b>${verdict.summary}</b></p>
% if verdict.culprit:
  % for side, place in (("Original", verdict.culprit.original), ("Port", verdict.culprit.converted)):
    % if place:
  <p>${side}: ${place}<br><code>${place.code}</code></p>
    % endif
  % endfor
% endif
% for note in verdict.notes:
  <p>${note}</p>
% endfor
</div>
<div class="charts">
% for chart in charts:
<section>
  <h2>${chart.title}</h2>
  % for label in chart.lines:
  <span class="key"><span class="c${loop.index}">●</span> ${label}</span>
  % endfor
  <svg viewBox="-64 -12 ${width + 72} ${height + 48}" role="img" aria-label="${chart.title} by step">
  % for y, text in chart.up:
    <line x1="0" x2="${width}" y1="${y}" y2="${y}"/><text x="-6" y="${y + 4}" text-anchor="end">${text}</text>
  % endfor
  % for x, text in chart.across:
    <text x="${x}" y="${height + 16}" text-anchor="middle">${text}</text>
  % endfor
    <text x="${width / 2}" y="${height + 32}" text-anchor="middle">step</text>
  % if chart.mark:
    <line class="mark" x1="${chart.mark}" x2="${chart.mark}" y1="0" y2="${height}"><title>First difference</title></line>
  % endif
  % for points in chart.lines.values():
    <g class="c${loop.index}"><polyline points="${' '.join(f'{x},{y}' for x, y in points)}"/>
    % for x, y in points if len(points) <= 60 else ():
      <circle cx="${x}" cy="${y}" r="${2.5 if loop.parent.index else 4}"/>
    % endfor
    </g>
  % endfor
  </svg>
</section>
% endfor
</div>
<p>Whatever agrees is set to the original's values before the port goes on. So each error is that step's own, and the
losses part only after a real difference.</p>
<h2>Compared</h2>
<div class="scrolls"><table>
  <tr><th>What</th><th>Count</th><th>Largest relative error</th><th>Result</th></tr>
% for check in verdict.checks:
  <tr><td>${check.what}</td><td>${check.count}</td><td>${number(check.relative_error)}</td>
    <td class="${'' if check.same else 'bad'}">${'same' if check.same else 'differs'}</td></tr>
% endfor
</table></div>
% if verdict.unpaired:
<h2>Without a partner</h2>
<ul>
  % for one in verdict.unpaired:
  <li><code>${one.name}</code>: ${one.reason}</li>
  % endfor
</ul>
% endif
<h2>Error by layer and ${'step' if verdict.steps else 'call'}</h2>
<p>The largest of a layer's results, gradients, weights and buffers:
% for error in (1e-8, 1e-6, 1e-4, 1e-2, 1.0):
  <span class="shade" style="--n: ${shade(error)}">${f"{error:.0e}"}</span>
% endfor
</p>
<div class="scrolls"><table class="grid">
  <thead><tr><th></th>
% for column in columns:
    <th>${column}</th>
% endfor
  </tr></thead>
% for name, row in verdict.layers.items():
  <tr><th><code>${name}</code></th>
  % for column in columns:
    % if column in row:
    <td class="shade" style="--n: ${round(shade(row[column]), 1)}" title="${number(row[column])}"></td>
    % else:
    <td></td>
    % endif
  % endfor
  </tr>
% endfor
</table></div>
</body>
</html>
<%def name="number(error)" filter="trim">${"far apart" if error is None else f"{error:.1e}"}</%def>
