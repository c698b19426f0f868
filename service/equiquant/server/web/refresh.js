// Keeps the page current without loading it again, so that the scroll position, the focus and typed text stay.

const period = 1000 * document.currentScript.dataset.seconds;

/** Makes a node like its fresh copy. It changes as little as it can, since a replaced element loses the focus. */
function update(node, fresh) {
  if (node.nodeName !== fresh.nodeName || node.childNodes.length !== fresh.childNodes.length) {
    const focused = node.contains(document.activeElement) && document.activeElement.getAttribute("href");
    const parent = node.parentNode;
    node.replaceWith(fresh);
    if (focused) parent.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
  } else if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== fresh.data) node.data = fresh.data;
  } else {
    for (const { name, value } of fresh.attributes) {
      if (node.getAttribute(name) !== value) node.setAttribute(name, value);
    }
    const children = [...node.childNodes];
    [...fresh.childNodes].forEach((child, index) => update(children[index], child));
  }
}

async function refresh() {
  const response = await fetch(location.href);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok) throw new Error(fresh.querySelector("main p")?.textContent ?? response.statusText);
  // With a new address the browser asks for a picture again, and shows the old one until it has come.
  for (const picture of fresh.images) picture.setAttribute("src", `${picture.getAttribute("src")}&at=${Date.now()}`);
  for (const part of document.querySelectorAll("[data-live]")) update(part, fresh.getElementById(part.id));
}

async function keepRefreshing() {
  const notice = document.getElementById("stale");
  try {
    if (!document.hidden) await refresh();
    notice.textContent = "";
  } catch (error) {
    notice.textContent = `This page is out of date: ${error.message}`;
  }
  setTimeout(keepRefreshing, period);
}

setTimeout(keepRefreshing, period);
