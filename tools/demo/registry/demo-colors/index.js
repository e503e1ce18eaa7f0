exports.bold = (text) => `\x1b[1m${text}\x1b[0m`;
