// Runs before a plan's page in Chromium. It uses the page as a reader would, and leaves what it
// finds as JSON at the end of the document.
{
  const faults = [];
  addEventListener("error", (event) => faults.push(event.message));
  addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
  addEventListener("load", () => {
    const all = (selector) => [...document.querySelectorAll(selector)];
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    const labels = all("#graph text").filter((label) => label.textContent);
    const places = labels.map((label) => label.getBoundingClientRect());
    places.forEach((place, index) => {
      const other = places.slice(0, index).findIndex((earlier) => meet(earlier, place));
      if (other >= 0) faults.push(`"${labels[index].textContent}" covers "${labels[other].textContent}"`);
    });

    const widths = all(".ribbon").map((ribbon) => parseFloat(ribbon.style.strokeWidth));
    if (widths.length > 1 && Math.max(...widths) !== 30) faults.push(`ribbons are ${widths} wide`);

    const inspected = all("[tabindex]").map((element) => {
      element.dispatchEvent(new MouseEvent("click"));
      if (!element.classList.contains("lit")) faults.push(`"${element.textContent}" is not lit`);
      const text = document.getElementById("inspector").textContent;
      if (/NaN|undefined|null\b|\[object/.test(text)) faults.push(text);
      return text;
    });
    if (document.title !== "shardlift plan" || all("img").length > 0) faults.push("text became markup");

    const found = document.createElement("script");
    found.type = "text/plain";
    found.textContent = JSON.stringify({
      faults,
      inspected,
      statement: document.getElementById("statement").textContent,
      drawn: all("#graph [tabindex]").length,
      listed: all("#operators tbody tr").length,
      lanes: all(".lane[tabindex]").length,
      listings: all("#code details").length,
    }).replaceAll("<", "\\u003c");
    document.documentElement.append(found);
  });
}
