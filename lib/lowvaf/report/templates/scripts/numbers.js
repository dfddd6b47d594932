// Numbers and places as text. columns.py writes the same formats, and a test compares the two.

const numberFormat = (options) => new Intl.NumberFormat("en", options).format;
const count = numberFormat({ maximumFractionDigits: 0 });
const twoDigits = numberFormat({ style: "percent", minimumSignificantDigits: 2, maximumSignificantDigits: 2 });
const oneDecimal = numberFormat({ style: "percent", minimumFractionDigits: 1, maximumFractionDigits: 1 });
const threeDigits = numberFormat({ maximumSignificantDigits: 3 });
const withExponent = numberFormat({ notation: "scientific", maximumSignificantDigits: 2 });
const scientific = (value) => withExponent(value).toLowerCase();
const isTiny = (value) => value !== 0 && Math.abs(value) < 1e-4;
const plainTwoDigits = numberFormat({ maximumSignificantDigits: 2 });
const percentTick = numberFormat({ style: "percent", maximumSignificantDigits: 3 });

function percent(fraction) {
  if (fraction === 0) return "0%";
  return fraction > 0.99 && fraction < 1 ? oneDecimal(Math.min(fraction, 0.999)) : twoDigits(fraction);
}

const interval = (low, high) => `${percent(low)}–${percent(high)}`;
const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

const capitalised = (word) => word[0].toUpperCase() + word.slice(1);

const FORMATS = {
  count,
  percent,
  interval: (low, row) => interval(low, row.vaf_high),
  number: (value) => (isTiny(value) ? scientific(value) : Math.abs(value) < 1000 ? threeDigits(value) : count(value)),
  probability: (value) => (isTiny(value) ? scientific(value) : plainTwoDigits(value)),
  qval: (value) => count(Math.floor(value)),
};

const bareContig = (name) => name.toLowerCase().replace(/^chr/, "");

/** A place as people type it: chr17:7,577,120, 17:7577100-7577200, or a position alone. Null for other text. */
function parsePlace(text) {
  const found = /^(?:(.+):)?(\d[\d,]*)(?:[-–](\d[\d,]*))?$/.exec(text);
  if (!found) return null;
  const [start, end] = [found[2], found[3] ?? found[2]].map((digits) => Number(digits.replaceAll(",", "")));
  return { chrom: found[1], start, end };
}

const isWithin = (place, chrom, pos) =>
  pos >= place.start && pos <= place.end && (!place.chrom || bareContig(place.chrom) === bareContig(chrom));

const siteKey = ({ chrom, pos, ref, alt }) => `${chrom}:${pos}:${ref}:${alt}`;
