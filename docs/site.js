// To the search, a leading hyphen means "without this word", and any other parts two words.
// So a flag is looked up with non-breaking hyphens, as scripts/site_pages.py indexes it.
{
  const send = Worker.prototype.postMessage;
  const unbroken = (flag) => flag.replace(/[-_]/g, "\u2011");
  Worker.prototype.postMessage = function (message, ...rest) {
    if (typeof message?.data !== "string") return send.call(this, message, ...rest);
    send.call(this, { ...message, data: message.data.replace(/--[\w-]+/g, unbroken) }, ...rest);
  };
}
