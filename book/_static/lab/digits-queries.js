// The digit model's streams and queries, and which donors can test whether the outputs use the quotient.
"use strict";

const STREAMS = LAB_DATA.streams;
const D_ONES = STREAMS.indexOf("D_ones");
const OUTPUTS = [STREAMS.indexOf("O[0]"), STREAMS.indexOf("O[1]")];
const LAYERS = range(LAB_DATA.model.config.n_layers);
const FIELDS = { number: "N", base: "B", place: "D" };
const padded = (value, width) => String(value).padStart(width, "0");
const lastPlace = (number, base) => Math.min(number.toString(base).length, LAB_DATA.ranges.D[1]);
const exists = ({ number, base, place }) => place <= lastPlace(number, base);

function query(number, base, place) {
  const prompt = `N${padded(number, 3)}B${padded(base, 2)}D${place}O`;
  const quotient = Math.floor(number / base ** place);
  const tokens = [...prompt].map((letter) => LAB_DATA.tokens.indexOf(letter));
  return { number, base, place, prompt, tokens, quotient, answer: padded(quotient % base, 2) };
}

// What outputs would write that took the quotient from the donor, and the base from the source.
const byQuotient = (source, donor) => padded(donor.quotient % source.base, 2);
const canTell = (source, donor) => ![donor.answer, byQuotient(source, donor)].includes(source.answer);

// Every query that differs from the source in this field alone, from `stride` above it and round.
function donorsWithAnother(field, source, stride = 0) {
  const [low, high] = LAB_DATA.ranges[FIELDS[field]];
  const count = high - low + 1;
  return range(count)
    .map((i) => ({ ...source, [field]: low + ((source[field] - low + stride + i) % count) }))
    .filter((each) => each[field] !== source[field] && exists(each))
    .map(({ number, base, place }) => query(number, base, place));
}

// The most telling of them. Its answer had better not be the 00 that a broken model writes too.
function bestDonor(field, source) {
  const donors = donorsWithAnother(field, source, { number: 295, base: 4, place: LAB_DATA.ranges.D[1] }[field]);
  const telling = donors.filter((donor) => canTell(source, donor));
  const otherAnswer = donors.find(({ answer }) => answer !== source.answer);
  return telling.find(({ answer }) => answer !== "00") ?? telling[0] ?? otherAnswer ?? donors[0] ?? source;
}
