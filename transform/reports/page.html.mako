<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>mindport report</title>
<style>
  :root { color-scheme: light dark; --ink: #1d2430; --dim: #5d6878; --page: #fff; --panel: #f5f7fa; --line: #d9dee6;
    --link: #0b5cc4; --good: #1c7c44; --gap: #bd2c2c; --warning: #8a5a00; --old: #fdeeee; --new: #e8f7ec; }
  @media (prefers-color-scheme: dark) {
    :root { --ink: #e3e8ef; --dim: #9aa5b4; --page: #12161c; --panel: #1b212a; --line: #323b48;
      --link: #78b2ff; --good: #5cc585; --gap: #ff8585; --warning: #e6b450; --old: #382022; --new: #183224; }
  }
  * { box-sizing: border-box; }
  body { margin: 0 auto; padding: 1.5rem; max-width: 100rem; font: 15px/1.5 system-ui, sans-serif;
    color: var(--ink); background: var(--page); }
  h1 { margin: 0 0 1rem; font-size: 1.5rem; }
  h2 { margin: 2.2rem 0 .5rem; font-size: 1.15rem; }
  nav { float: right; } nav a { margin-left: 1.2rem; }
  h1 span { font-weight: 400; }
  a { color: var(--link); }
  code, .row { font: 12.5px/1.55 ui-monospace, Menlo, Consolas, monospace; }
  .dim { color: var(--dim); } .good { color: var(--good); } .gap, .error { color: var(--gap); }
  .warning { color: var(--warning); }
  .cards { display: grid; grid-template-columns: repeat(auto-fit, minmax(12rem, 1fr)); gap: .8rem; }
  .card { padding: .8rem 1rem; background: var(--panel); border: 1px solid var(--line); border-radius: 6px; }
  .card b { display: block; font-size: 1.9rem; line-height: 1.2; }
  .scrolls { overflow-x: auto; }
  table { width: 100%; border-collapse: collapse; }
  th, td { padding: .4rem .7rem; text-align: left; vertical-align: top; border-bottom: 1px solid var(--line); }
  th { color: var(--dim); font-weight: 600; }
  .number { text-align: right; width: 4rem; font-variant-numeric: tabular-nums; }
  td a { display: block; overflow-wrap: anywhere; min-width: 15rem; }
  summary { cursor: pointer; }
  .file { margin: .35rem 0; border: 1px solid var(--line); border-radius: 6px; }
  .file > summary { padding: .45rem .8rem; background: var(--panel); border-radius: 6px; overflow-wrap: anywhere; }
  .file > summary .facts { float: right; } .facts span { margin-left: 1rem; }
  .row { display: grid; grid-template-columns: 3.2rem minmax(0, 1fr) 3.2rem minmax(0, 1fr); scroll-margin-top: 30vh; }
  .row i { padding-right: .6rem; font-style: normal; text-align: right; color: var(--dim); user-select: none; }
  .row span { white-space: pre-wrap; overflow-wrap: anywhere; tab-size: 4; unicode-bidi: isolate; }
  .row span + i { border-left: 1px solid var(--line); }
  .row .old { background: var(--old); } .row .new { background: var(--new); }
  .row:target { outline: 2px solid var(--link); position: relative; }
  .heads { color: var(--dim); font-weight: 600; border-bottom: 1px solid var(--line); }
  .problem { margin: .25rem .8rem .25rem 3.2rem; padding: .2rem .6rem; font-size: 13px; border-left: 3px solid;
    background: var(--panel); overflow-wrap: anywhere; }
  .fold > summary { padding-left: 3.2rem; font-size: 12px; color: var(--dim); background: var(--panel); }
  .fold .row { grid-template-columns: 3.2rem minmax(0, 1fr); }
  .fold .row > * { white-space: pre; overflow-x: auto; }
</style>
</head>
<%def name="plural(number, noun)">${f"{number:,}"} ${noun}${"" if number == 1 else "s"}</%def>
<%def name="place(problem)"><% file = by_path[problem.path or standard_input] %>\
<a href="#${file.link(problem)}">${file.name}${f":cell {problem.cell}" if problem.cell else ""}:${problem.line}</a>\
</%def>
<%def name="explain(problem)">\
<p class="problem ${problem.kind}"><b>${problem.code}</b> ${problem.message}. <span class="dim">${problem.advice}</span></p>\
</%def>
<%def name="ranking(name, topics)">
<div class="scrolls"><table id="${name}">
  <tr><th>What</th><th class="number">Uses</th><th class="number">Files</th><th>What to do</th><th>Where</th></tr>
  % for topic in topics:
  <tr>
    <td><code>${topic.name}</code></td>
    <td class="number">${len(topic.problems)}</td>
    <td class="number">${len({problem.path for problem in topic.problems})}</td>
    <td>${topic.advice}</td>
    <td>${place(topic.problems[0])}
      % if topic.entry_point not in (None, topic.problems[0].path):
      <span class="dim">from ${by_path[topic.entry_point].name}</span>
      % endif
      % if topic.problems[1:]:
      <details><summary class="dim">${len(topic.problems) - 1} more</summary>
        % for found in topic.problems[1:]:
        ${place(found)}
        % endfor
      </details>
      % endif
    </td>
  </tr>
  % endfor
</table></div>
</%def>
<%def name="listing(file, rows)">\
% for row in rows:
<div class="row"\
% if row.problems:
 id="${file.link(row.problems[0])}"\
% endif
><i>${row.old_number or ""}</i><span\
% if row.is_changed and row.old_number:
 class="old"\
% endif
>${row.old}</span><i>${row.new_number or ""}</i><span\
% if row.is_changed and row.new_number:
 class="new"\
% endif
>${row.new}</span></div>
% for problem in row.problems:
${explain(problem)}
% endfor
% endfor
</%def>
<body>
<nav><a href="#plan">Plan</a><a href="#files">Files</a></nav>
<h1>${project} <span class="dim">from PyTorch to MindSpore</span></h1>
<div class="cards">
  <div class="card" id="share"><b class="good">${share(converted, counts["gap"])}</b>converted:
    ${f"{converted:,}"} of ${plural(converted + counts["gap"], "use")} of PyTorch</div>
  <div class="card"><b>${sum(not file.problems for file in files)} of ${len(files)}</b>files need no more work</div>
  <div class="card"><b class="${'gap' if apis else ''}">${plural(counts["gap"], "gap")}</b>in ${plural(apis, "API")},
    to port by hand</div>
  <div class="card"><b class="${'warning' if counts['warning'] else ''}">${plural(counts["warning"], "warning")}</b>to check</div>
  % if counts["error"]:
  <div class="card"><b class="error">${plural(counts["error"], "error")}</b>in files that were left as they are</div>
  % endif
</div>

<p id="plan" class="dim">What stops the program comes first. A gap raises an error only if the program reaches it.</p>
% for section in sections:
<h2>${section.title}</h2>
${ranking(section.key, section.topics)}
% endfor
% if mentions:
<h2>Outside the code</h2>
<div class="scrolls"><table>
  <tr><th>Name</th><th>What to do</th><th>Where</th></tr>
  % for first, *others in mentions:
  <tr>
    <td><code>${first.name}</code></td><td>${first.advice}</td>
    <td>${first.path}:${first.line}
      % if others:
      <details><summary class="dim">${len(others)} more</summary>
        % for other in others:
        <div>${other.path}:${other.line}</div>
        % endfor
      </details>
      % endif
    </td>
  </tr>
  % endfor
</table></div>
% endif

<h2 id="files">Files, the most work first</h2>
% for file in files:
<details class="file"${" open" if len(files) <= 3 else ""}>
<summary><code>${file.name}</code><span class="facts">
  % for kind in ("error", "gap", "warning"):
  % if file.count(kind):
  <span class="${kind}">${plural(file.count(kind), kind)}</span>
  % endif
  % endfor
  % if file.converted or file.count("gap"):
  <span class="dim">${share(file.converted, file.count("gap"))} of ${plural(file.converted + file.count("gap"), "use")}</span>
  % endif
</span></summary>
<div id="${file.anchor}">
% for problem in file.problems:
% if problem not in file.lines:
${explain(problem)}
% endif
% endfor
% if file.stretches:
<div class="row heads"><i></i><span>Before</span><i></i><span>After</span></div>
% endif
% for is_folded, rows in file.stretches:
% if is_folded:
<details class="fold"><summary>${len(rows)} unchanged lines</summary><div class="row">\
<i>${"\n".join(str(row.old_number) for row in rows)}</i><span>${"\n".join(row.old for row in rows)}</span></div></details>
% else:
${listing(file, rows)}
% endif
% endfor
</div>
</details>
% endfor
% if untouched:
<p class="dim">${plural(untouched, "other file")} with nothing to convert.</p>
% endif
</body>
</html>
