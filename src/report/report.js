/*
 * report.js
 *	  Draws the report from the JSON in the page.
 *
 * Data enters the document only as text nodes and attribute values, never as markup.
 */
'use strict';

const SVG_TAGS = new Set(['svg', 'g', 'path', 'rect', 'circle', 'text', 'title']);

function make(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag) ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);

  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, value));
  children.flat(Infinity).filter(child => child !== null).forEach(child => element.append(child));
  return element;
}

const tooltip = text => make('title', {}, text);
const note = (...text) => make('p', {class: 'note'}, text);
const badge = (text, kind) => make('span', {class: `badge ${kind}`}, text);
const total = numbers => numbers.reduce((sum, number) => sum + number, 0);
const highest = numbers => numbers.reduce((most, number) => Math.max(most, number), 0);
const lowest = numbers => numbers.reduce((least, number) => Math.min(least, number));
const shorten = (text, length) => [...text].length > length ? [...text].slice(0, length - 1).join('') + '\u2026' : text;
const count = number => number.toLocaleString('en', {maximumSignificantDigits: number < 1000 ? 3 : 21});
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;
const legend = kinds => make('p', {class: 'legend'}, Object.entries(kinds).map(([kind, text]) => make('span', {class: kind}, text)));

// Each unit comes with its size, from the smallest up.
const inUnits = units => number => {
  const [name, size] = Object.entries(units).filter(([, least], place) => place === 0 || number >= least).pop();

  return `${count(number / size)}\u00a0${name}`;
};
const duration = ms => inUnits({ms: 1, s: 1e3, min: 6e4, h: 36e5, d: 864e5})(Math.round(1000 * ms) / 1000);
const bytes = inUnits({B: 1, kB: 2 ** 10, MB: 2 ** 20, GB: 2 ** 30, TB: 2 ** 40});

// A part of the data that the server could not give has its reason in its place.
function section(title, data, whenEmpty, draw) {
  const content = data && data.unavailable ? note(`Not available: ${data.unavailable}. `, data.hint) : data ? draw(data) : note(whenEmpty);

  return make('section', {}, make('h2', {}, title), content);
}

// The first items, and the others behind a fold.
function fold(items, shown, wrap) {
  const rest = items.slice(shown);

  return [wrap(items.slice(0, shown)), rest.length > 0 ? make('details', {}, make('summary', {}, `${count(rest.length)} more`), wrap(rest)) : null];
}

// ---- Charts.  An axis has ticks, their labels, and a place from 0 to 1 for each value.

const FRAME = {width: 1000, left: 70, right: 996, top: 14, margin: 26};

function chart(label, height, across, up, draw) {
  const bottom = height - FRAME.margin;
  const x = value => FRAME.left + across.place(value) * (FRAME.right - FRAME.left);
  const y = value => bottom - up.place(value) * (bottom - FRAME.top);

  return make('svg', {class: 'chart', viewBox: `0 0 ${FRAME.width} ${height}`, role: 'img', 'aria-label': label},
    up.ticks.map(tick => [
      make('path', {class: 'grid', d: `M${FRAME.left} ${y(tick)}H${FRAME.right}`}),
      make('text', {x: FRAME.left - 14, y: y(tick) + 4, 'text-anchor': 'end'}, up.label(tick))]),
    across.ticks.map(tick => [
      make('path', {class: 'grid', d: `M${x(tick)} ${FRAME.top}V${bottom}`}),
      make('text', {x: x(tick), y: height - 6, 'text-anchor': across.place(tick) > 0.99 ? 'end' : 'middle'}, across.label(tick))]),
    draw(x, y));
}

// Its ends are the ticks that leave some room around the values.  Those below the lowest tick sit on it.
function logAxis(values, candidates, label) {
  const ticks = candidates.filter((tick, place) => !(candidates[place + 1] * 1.3 < lowest(values)) && !(candidates[place - 1] > highest(values) * 1.3));
  const ends = ticks.length > 1 ? ticks : candidates.slice(0, 2);
  const span = Math.log(ends[ends.length - 1] / ends[0]);

  return {ticks: ends, label, place: value => Math.min(1, Math.log(Math.max(value, ends[0]) / ends[0]) / span)};
}

// ---- Top queries

const TIME_TICKS = [0.01, 0.1, 1, 10, 100, 1e3, 1e4, 6e4, 6e5, 36e5, 864e5, 864e6, 864e7, 864e8];
const BYTE_TICKS = [10, 20, 30, 40].flatMap(power => [1, 10, 100].map(times => times * 2 ** power));

const kindOfQuery = query => query.start_here ? 'hot' : 'plain';

function plotQueries(queries) {
  return chart('Total time against bytes scanned', 300,
    logAxis(queries.map(query => query.bytes_scanned), BYTE_TICKS, bytes),
    logAxis(queries.map(query => query.total_elapsed_time), TIME_TICKS, duration),
    (x, y) => queries.map((query, place) => make('g',
      {class: `dot ${kindOfQuery(query)}`, transform: `translate(${x(query.bytes_scanned)} ${y(query.total_elapsed_time)})`},
      tooltip(shorten(query.query_text, 300)),
      query.bytes_spilled > 0 ? make('circle', {class: 'ring', r: 13}) : null,
      make('circle', {r: place < 10 ? 10 : 4}),
      place < 10 ? make('text', {y: 4, 'text-anchor': 'middle'}, place + 1) : null)).reverse());
}

function listQueries(queries) {
  const rows = queries.map((query, place) => make('tr', {},
    make('td', {}, badge(place + 1, kindOfQuery(query))),
    make('td', {class: 'query'}, make('details', {},
      make('summary', {}, make('code', {}, shorten(query.query_text, 200))),
      make('pre', {}, query.query_text),
      note(`Run by ${query.role_name || 'a dropped role'} in ${query.database_name || 'a dropped database'}.`))),
    [count(query.calls), duration(query.total_elapsed_time), bytes(query.bytes_scanned), query.bytes_spilled > 0 ? bytes(query.bytes_spilled) : '']
      .map(text => make('td', {}, text))));

  return fold(rows, 10, part => make('table', {},
    make('tr', {}, ['', 'Query', 'Calls', 'Total time', 'Scanned', 'Spilled'].map(name => make('th', {}, name))), part));
}

function topQueries(report) {
  const fromHistory = report.top && report.top.unavailable && Array.isArray(report.recent);

  return section('Top queries', fromHistory ? report.recent : report.top, 'No statement has been counted yet.', queries => [
    fromHistory ? note('These are from the query history alone. ', report.top.hint) : null,
    legend({hot: 'Near the top of several lists', plain: 'Other', spills: 'Spills to disk'}),
    plotQueries(queries),
    listQueries(queries)]);
}

// ---- Load over time

function plotLoad(load) {
  const most = highest(load.buckets.map(bucket => bucket.rewritten + bucket.other)) || 1;
  const unit = [1, 2, 5, 10].map(times => times * 10 ** Math.floor(Math.log10(most / 4))).find(step => 4 * step >= most);
  const days = load.step * load.count > 43200 ? {month: 'short', day: 'numeric'} : {second: '2-digit'};
  const clock = number => new Date(1000 * (load.start + number * load.step))
    .toLocaleString('en', {hour: '2-digit', minute: '2-digit', hourCycle: 'h23', ...days});
  const across = {ticks: [0, 1, 2, 3, 4, 5].map(fifth => fifth * load.count / 5), label: clock, place: number => number / load.count};
  const up = {ticks: [0, 1, 2, 3, 4].map(step => step * unit), label: count, place: running => running / (4.4 * unit)};

  return chart('Statements running', 170, across, up, (x, y) => load.buckets.map(bucket => {
    const left = x(bucket.number) + 1;
    const width = x(1) - x(0) - 2;
    const top = y(bucket.rewritten + bucket.other);

    return make('g', {},
      tooltip(`${clock(bucket.number)}: ${count(bucket.rewritten + bucket.other)} running, ${count(bucket.failures)} failed`),
      make('rect', {class: 'good', x: left, width, y: y(bucket.rewritten), height: y(0) - y(bucket.rewritten)}),
      make('rect', {class: 'plain', x: left, width, y: top, height: y(bucket.rewritten) - top}),
      bucket.failures > 0 ? make('circle', {class: 'bad', cx: left + width / 2, cy: top - 7, r: 3.5}) : null);
  }));
}

const loadOverTime = report => section('Load over time', report.load, 'The query history is empty.', load => [
  legend({good: 'With sfopt', plain: 'With a stock plan', bad: 'Failed or cancelled'}),
  plotLoad(load),
  note('The average number of statements running, of those in the query history.')]);

// ---- Zone maps

// A zone's range is null if it has no values.  One without bounds spans everything.
function drawColumn(column) {
  const ranges = column.ranges.flatMap((range, row) => range !== null ? {low: range[0], high: range[1], bounded: range[2], row} : []);
  const last = highest(ranges.map(range => range.high));
  const point = Math.max(1, last / 40);
  const meetings = total(ranges.map(one => ranges.filter(other => one !== other && one.low <= other.high && other.low <= one.high).length));
  const overlap = meetings / Math.max(ranges.length * (ranges.length - 1), 1);
  const kind = overlap < 0.1 ? 'good' : overlap < 0.5 ? 'plain' : 'hot';
  const bars = bounded => ranges.filter(range => range.bounded === bounded)
    .map(range => `M${range.low} ${range.row}H${range.high + point}v0.8H${range.low}z`).join('');

  return make('figure', {},
    make('figcaption', {}, make('code', {}, column.name), badge(`${Math.round(100 * overlap)}%`, kind)),
    make('svg', {viewBox: `0 0 ${last + point} ${Math.max(column.ranges.length, 8)}`, preserveAspectRatio: 'none', role: 'img', 'aria-label': 'Ranges of zones'},
      make('path', {class: kind, d: bars(true)}), make('path', {class: 'open', d: bars(false)})),
    make('div', {class: 'ends'}, [column.min, column.max].map(end => make('span', {title: end || ''}, end))));
}

const drawZoneMap = map => make('article', {},
  make('h3', {}, map.index),
  map.sketch.unavailable ? note(`Not available: ${map.sketch.unavailable}.`) : [
    note(`${counted(map.sketch.zones, 'zone')} of ${map.table}`),
    map.sketch.zones > 0 ? make('div', {class: 'columns'}, map.sketch.columns.map(drawColumn)) : null]);

const zoneMaps = report => section('Zone maps', report.maps.length > 0 ? report.maps : null, 'There is no zone map that this role may see.', maps => [
  note('Each bar is the range of one zone, in table order; large tables are sampled. The figure is the share of other zones ',
    'that a zone overlaps. A staircase prunes well.'),
  fold(maps.map(drawZoneMap), 6, part => make('div', {class: 'maps'}, part))]);

// ---- Materializations

const BOX = {width: 204, height: 44, across: 268, down: 56};
const KIND_OF_STATE = {fresh: 'good', stale: 'hot', failed: 'bad', unknown: 'plain', virtual: 'open', table: 'open'};

// Gives each step a column to the right of its sources, and the first free row that is not above theirs.
function arrange(steps) {
  const byName = new Map(steps.map(step => [step.name, step]));
  const nextRows = [];
  const place = name => {
    const step = byName.get(name) || {name, state: 'table', sources: []};

    if (step.column === undefined) {
      byName.set(name, Object.assign(step, {column: 0, row: 0}));
      step.inputs = step.sources.map(place);
      step.column = highest(step.inputs.map(input => input.column + 1));
      step.row = Math.max(nextRows[step.column] || 0, step.inputs.length > 0 ? lowest(step.inputs.map(input => input.row)) : 0);
      nextRows[step.column] = step.row + 1;
    }
    return step;
  };

  steps.forEach(step => place(step.name));
  return [...byName.values()];
}

// An edge across several columns runs in the gap between two rows, clear of their boxes.
function drawEdge(from, to) {
  const gap = BOX.across - BOX.width;
  const middle = step => step.row * BOX.down + BOX.height / 2;
  const bend = (y1, y2) => `c${gap / 2} 0 ${gap / 2} ${y2 - y1} ${gap} ${y2 - y1}`;
  const lane = middle(from) + BOX.down / 2;
  const route = to.column === from.column + 1 ? bend(middle(from), middle(to)) :
    `${bend(middle(from), lane)}H${to.column * BOX.across - gap}${bend(lane, middle(to))}`;

  return make('path', {class: 'edge', d: `M${from.column * BOX.across + BOX.width} ${middle(from)}${route}m-6 -4l6 4l-6 4`});
}

function drawStep(step) {
  const state = step.state + (step.staleness > 0 ? `, ${duration(step.staleness)} old` : '');

  return make('g', {class: `step ${KIND_OF_STATE[step.state]}`, transform: `translate(${step.column * BOX.across} ${step.row * BOX.down})`},
    tooltip(`${step.name}\n${state}` + (step.target_lag ? `\ntarget lag ${duration(step.target_lag)}` : '')),
    make('rect', {width: BOX.width, height: BOX.height, rx: 7}),
    make('text', {class: 'name', x: 10, y: 18}, shorten(step.name, 25)),
    make('text', {x: 10, y: 35}, state));
}

const materializations = report => section('Materializations', report.steps, 'There are none.', data => {
  const steps = arrange(data);
  const width = highest(steps.map(step => step.column)) * BOX.across + BOX.width + 2;
  const height = (highest(steps.map(step => step.row)) + 1) * BOX.down;

  return make('div', {class: 'scroll'}, make('svg', {width, height, viewBox: `-1 -1 ${width} ${height}`, role: 'img', 'aria-label': 'Lineage'},
    steps.map(step => step.inputs.map(input => drawEdge(input, step))), steps.map(drawStep)));
});

// ---- A profile

const INPUTS_SHOWN = 12;

const timeUnder = (operator, childrenOf) => operator.own_ms + total(childrenOf.get(operator.operator_id).map(child => timeUnder(child, childrenOf)));

// Of many inputs, the fastest are folded away.
function inputsOf(operator, childrenOf) {
  const inputs = childrenOf.get(operator.operator_id);

  return inputs.length > INPUTS_SHOWN ? [...inputs].sort((a, b) => timeUnder(b, childrenOf) - timeUnder(a, childrenOf)) : inputs;
}

function drawOperator(operator, childrenOf) {
  const share = operator.percentage_of_time || 0;
  const facts = [
    operator.attributes['Subplan Name'] || null,
    operator.loops > 1 ? counted(operator.loops, 'loop') : null,
    operator.bytes_scanned > 0 ? `${bytes(operator.bytes_scanned)} scanned, ${Math.round(operator.percentage_scanned_from_cache)}% from cache` : null,
    operator.partitions_total !== null ? `${count(operator.partitions_scanned)} of ${counted(operator.partitions_total, 'zone')} read` : null];
  const rows = (operator.input_rows !== null ? `${count(operator.input_rows)} \u2192 ` : '') + counted(operator.output_rows || 0, 'row');
  const children = inputsOf(operator, childrenOf);

  return make('li', {},
    make('div', {class: 'operator', title: JSON.stringify(operator.attributes, null, 1)},
      make('div', {},
        make('b', {class: operator.operator.includes('Sfopt') ? 'ours' : ''}, operator.operator),
        operator.relation !== null ? make('code', {}, operator.relation) : null,
        operator.bytes_spilled > 0 ? badge(`spills ${bytes(operator.bytes_spilled)}`, 'hot') : null,
        note(facts.filter(fact => fact !== null).join(' \u00b7 '))),
      make('div', {}, operator.loops > 0 ? rows : 'never ran'),
      make('div', {}, `${duration(operator.own_ms || 0)} \u00b7 ${Math.round(share)}%`,
        make('div', {class: 'meter'}, make('div', {class: share >= 40 ? 'hot' : 'plain', style: `width: ${share}%`})))),
    children.length > 0 ? fold(children.map(child => drawOperator(child, childrenOf)), INPUTS_SHOWN, part => make('ul', {}, part)) : null);
}

const profile = report => section('Profile', report.operators, 'The statement has no operators.', operators => {
  const childrenOf = new Map([null, ...operators.map(operator => operator.operator_id)].map(id => [id, []]));

  operators.forEach(operator => childrenOf.get(operator.parent_id).push(operator));
  return [
    make('pre', {}, report.query),
    note(`${duration(total(operators.map(operator => operator.own_ms || 0)))} in all. Each operator reads those beneath it, and shows its own time.`),
    make('div', {class: 'scroll'}, make('ul', {class: 'tree'}, childrenOf.get(null).map(root => drawOperator(root, childrenOf))))];
});

{
  const report = JSON.parse(document.getElementById('data').textContent);
  const {database, role, time} = report.about;
  const when = new Date(time).toLocaleString('en', {dateStyle: 'medium', timeStyle: 'long', hourCycle: 'h23'});

  document.body.append(make('main', {},
    make('header', {}, make('h1', {}, 'sfopt report'), note(`Database ${database} \u00b7 role ${role} \u00b7 ${when}`)),
    ('query' in report ? [profile] : [topQueries, loadOverTime, zoneMaps, materializations]).map(draw => draw(report))));
}
