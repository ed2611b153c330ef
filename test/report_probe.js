// Goes before a report's own script, and leaves what the browser made of the page in an attribute.
'use strict';

{
  const problems = [];
  const all = selector => [...document.querySelectorAll(selector)];
  const texts = selector => all(selector).map(element => element.textContent);
  const brightness = colour => colour.match(/\d+/g).slice(0, 3).reduce((sum, part) => sum + Number(part), 0) / 765;
  const depth = element => element === null ? 0 : (element.tagName === 'LI') + depth(element.parentElement);

  addEventListener('error', event => problems.push(event.message));
  addEventListener('securitypolicyviolation', event => problems.push(`tried to load ${event.blockedURI}`));
  addEventListener('load', () => {
    const page = document.documentElement;
    const style = getComputedStyle(document.body);

    if (page.scrollWidth > page.clientWidth) problems.push('wider than the window');
    if (all('main script, main img, [src], [href]').length > 0) problems.push('text became markup');
    if (Math.abs(brightness(style.color) - brightness(style.backgroundColor)) < 0.6) problems.push('too little contrast');
    problems.push(...all('main').flatMap(main => main.outerHTML.match(/.{0,40}(NaN|Infinity|undefined|null).{0,20}/g) || []));
    page.dataset.seen = encodeURIComponent(JSON.stringify({
      problems,
      height: page.scrollHeight,
      scheme: brightness(style.backgroundColor) < 0.5 ? 'dark' : 'light',
      sections: texts('h2'),
      notes: texts('section > .note'),
      queries: texts('pre'),
      dots: all('.dot').length,
      load: all('.chart title').map(title => title.textContent).filter(text => / running, /.test(text)),
      maps: Object.fromEntries(all('article').map(map => [map.firstChild.textContent, [...map.querySelectorAll('.note, figcaption')].map(part => part.textContent)])),
      steps: all('.step title').map(title => title.textContent),
      edges: all('.edge').length,
      operators: all('.operator').map(operator => `${depth(operator)} ${operator.querySelector('b').textContent}: ${operator.children[1].textContent}`),
    }));
  });
}
