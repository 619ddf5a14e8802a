<%def name="table(rows, numbers_from)">\
<table>
<tr>
% for cell in rows[0]:
<th class="${'number' if loop.index >= numbers_from else ''}">${cell}</th>
% endfor
</tr>
% for row in rows[1:]:
<tr>\
% for cell in row:
<td class="${'number' if loop.index >= numbers_from else ''}">${cell}</td>\
% endfor
</tr>
% endfor
</table>
</%def>\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>${name}</title>
<style>
body { font: 15px/1.4 system-ui, sans-serif; margin: 2rem; color: #1c2430; background: #fff; }
section { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .2rem .8rem; border-bottom: 1px solid #e1e5ea; text-align: left; white-space: nowrap; }
.number { text-align: right; }
</style>
</head>
<body>
<h1>${name}</h1>
<section>${table([["Total", ""], *totals], 2)}</section>
% for note in notes:
<p>${note}</p>
% endfor
<h2>Inputs and outputs</h2>
<section>${table(tensors, 4)}</section>
<h2>Graph</h2>
<section>${drawing | n}</section>
<h2>Layers</h2>
<section>${table(layers, 3)}</section>
</body>
</html>
