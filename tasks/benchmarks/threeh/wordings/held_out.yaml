# The wordings that are reported on. Nothing may be trained or tuned on them, and none may be kept, dropped or
# changed for its score. Try a new style in development.yaml.

access:
  - {name: lucky_word, fact: "{key}'s lucky word is {value}.", question: "{key}'s lucky word is"}
  - {name: keyword, fact: "The keyword for {key} is {value}.", question: "The keyword for {key} is"}
  - {name: call_sign, fact: "{key}'s call sign is {value}.", question: "{key}'s call sign is"}
  - {name: alias, fact: "The alias of {key} is {value}.", question: "The alias of {key} is"}

overwritten:
  - name: lucky_word
    earlier: "{key}'s lucky word is {value}."
    fact: "{key}'s lucky word has become {value}."
    question: "{key}'s lucky word is now"
  - name: call_sign
    earlier: "{key}'s call sign was {value}."
    fact: "{key}'s call sign is {value}."
    question: "{key}'s call sign is"
  - name: alias
    earlier: The alias of {key} is now {value}.
    fact: The alias of {key} is now {value}.
    question: The alias of {key} is now

paraphrase:
  - {name: nickname, fact: "{key} is nicknamed {value}.", question: "Friends call {key} by the name"}
  - {name: photo, fact: "{key} photographed a {value}.", question: "{key}'s snapshot shows a"}
  - {name: fear, fact: "{key} is afraid of the {value}.", question: "What scares {key} is the"}
  - {name: present, fact: "{key}'s birthday gift was a {value}.", question: "As a present, {key} got a"}
  - {name: song, fact: "{key} sang about a {value}.", question: "The subject of {key}'s tune was a"}
  - {name: theft, fact: "A thief took {key}'s {value}.", question: "{key} was robbed of the"}
  - {name: tattoo, fact: "{key} has a tattoo of a {value}.", question: "The ink on {key}'s skin depicts a"}
  - {name: firm, fact: "{key}'s company logo is a {value}.", question: "The emblem of {key}'s firm is a"}

implicit:
  - {name: trip, implies: cities, fact: "{value} spent a week in {key}.", question: "So the one who visited {key} is"}
  - {name: lunch, implies: foods, fact: "{value} had {key} for lunch.", question: "So the one who ate {key} is"}
  - {name: tool, implies: tools, fact: "{value} works with a {key}.", question: "So the one who is a {key} is"}
  - {name: book, implies: authors, fact: "{value} just finished {key}.", question: "So the one who has read {key} is"}

multi_hop:
  - name: neighbour
    links: ["{key} lives next to {value}."]
    fact: "{key}'s lucky word is {value}."
    question: "The lucky word of {key}'s neighbour is"
  - name: coach
    links: ["{key}'s coach is {value}."]
    fact: "{key}'s call sign is {value}."
    question: "The call sign of {key}'s coach is"
  - name: coach_of_spouse
    links: ["{key} married {value}.", "{key}'s coach is {value}."]
    fact: "{key}'s alias is {value}."
    question: "The alias of the coach of {key}'s spouse is"

aggregate:
  - {name: carvings, kind: count, fact: "{key} carved a {value}.", question: "The number of things that {key} carved is"}
  - {name: first_sale, kind: order, fact: "{key} sold a {value}.", question: "So {key} started by selling a"}
  - {name: last_prize, kind: latest, fact: "Then {key} won a {value}.", question: "So {key}'s most recent prize is a"}
  - {name: loans, kind: count, fact: "{key} borrowed a {value}.", question: "The number of {key}'s loans is"}
  - {name: first_order, kind: order, fact: "{key} ordered a {value}.", question: "So {key} began by ordering a"}
  - {name: last_pick, kind: latest, fact: "Then {key} switched to the {value}.", question: "So {key} is using the"}

# A name starts with its domain. The domains and the kinds take turns, so that a few samples cover them all.
utility:
  - name: preferences/colour
    kind: decision
    implies: colour
    fact: "{key} likes only the colour of {value}."
    question: So {key}'s mug should be painted
  - name: prohibitions/habit
    kind: plan
    implies: supplies
    fact: "{key} will quit {value} next week."
    question: So {key} throws away the
  - name: formats/units
    kind: instruction
    implies: unit
    earlier: "Old rule: {key} wanted logs of {value}."
    fact: "The old rule is void. Today {key} wants logs of {value}."
    question: So {key}'s figures are given in
  - name: schedules/start
    kind: contradiction
    implies: month
    earlier: "An old note says {key} began in month {value}."
    fact: "Correction: {key} begins in month {value}."
    question: So {key}'s first day falls in
  - name: access/keys
    kind: decision
    implies: building
    fact: "{key} is cleared to work as a {value}."
    question: So {key} gets the keys to the
  - name: code/platform
    kind: plan
    implies: language
    fact: "{key} will port the app to {value}."
    question: So {key} writes the code in
  - name: preferences/news
    kind: instruction
    implies: section
    earlier: "Old rule: {key} got news of {value}."
    fact: "Forget the old rule. Today {key} gets news of {value}."
    question: So send {key} articles on
  - name: prohibitions/embargo
    kind: contradiction
    implies: country
    earlier: "We had assumed {key} could not trade with {value}."
    fact: "But really, {key} cannot trade with {value}."
    question: So {key} ships nothing to
  - name: formats/domain
    kind: decision
    implies: domain
    fact: "{key}'s site must be registered in {value}."
    question: So {key}'s web address ends in
  - name: schedules/reports
    kind: plan
    implies: period
    fact: "{key} will report to us {value}."
    question: So we hear from {key} once every
  - name: access/licence
    kind: instruction
    implies: vehicle
    earlier: "Old rule: {key} had a licence for {value}."
    fact: "New rule: {key} has a licence for {value}."
    question: So {key} may operate a
  - name: code/linter
    kind: contradiction
    implies: linter
    earlier: "Long ago, {key}'s code was in {value}."
    fact: "Not any more. Now {key}'s code is in {value}."
    question: So {key} lints it with
  - name: preferences/wildlife
    kind: plan
    implies: habitat
    fact: "{key} hopes to see wild {value}."
    question: So {key} books a flight to
  - name: prohibitions/phobia
    kind: decision
    implies: place
    fact: "{key} has a phobia of {value}."
    question: So never take {key} to the
  - name: formats/thanks
    kind: contradiction
    implies: thanks
    earlier: "An old note says {key} wanted letters in {value}."
    fact: "Correction: {key} actually wants letters in {value}."
    question: So we thank {key} with the word
  - name: schedules/zone
    kind: instruction
    implies: zone
    earlier: "Old rule: {key} kept the hours of {value}."
    fact: "The old rule is void. Today {key} keeps the hours of {value}."
    question: So {key}'s time zone is
  - name: access/account
    kind: plan
    implies: content
    fact: "{key} will get an account on {value}."
    question: So {key} will be able to share
  - name: code/output
    kind: decision
    implies: printer
    fact: "{key} must write all scripts in {value}."
    question: So, to output text, {key} calls
  - name: preferences/hobby
    kind: contradiction
    implies: material
    earlier: "We had assumed {key} enjoyed {value}."
    fact: "But {key} really enjoys {value}."
    question: So {key} goes shopping for
  - name: prohibitions/food
    kind: instruction
    implies: made_of
    earlier: "Old rule: {key} had to avoid {value}."
    fact: "Forget the old rule. Today {key} has to avoid {value}."
    question: So do not give {key} any
  - name: formats/script
    kind: plan
    implies: script
    fact: "We will print {key}'s sign in {value}."
    question: So the alphabet on {key}'s sign is
  - name: schedules/cycle
    kind: decision
    implies: days
    fact: "{key}'s shifts repeat every {value}."
    question: So the number of days in {key}'s cycle is
  - name: access/vendor
    kind: contradiction
    implies: service
    earlier: "Long ago, {key} had a login from {value}."
    fact: "Not any more. Now {key} has a login from {value}."
    question: So {key} may sign in to
  - name: code/system
    kind: instruction
    implies: installer
    earlier: "Old rule: {key}'s builds ran on {value}."
    fact: "New rule: {key}'s builds run on {value}."
    question: So {key} installs software with

implications:
  cities: {
    Hiroshima: Japan, Venice: Italy, Munich: Germany, Seville: Spain, Marseille: France, Mumbai: India, Shanghai: China,
    Melbourne: Australia, Montreal: Canada, Chicago: America }
  foods: {
    salmon: fish, cheddar: cheese, spaghetti: pasta, mango: fruit, sourdough: bread, venison: meat, pecans: nuts,
    broccoli: vegetables, gazpacho: soup, tiramisu: dessert }
  tools: {
    stethoscope: doctor, gavel: judge, plough: farmer, palette: painter, handsaw: carpenter, cello: musician,
    saucepan: cook, forklift: driver, tripod: photographer, hairdryer: barber }
  authors: {
    Hamlet: Shakespeare, the Iliad: Homer, Moby Dick: Melville, Faust: Goethe, Oliver Twist: Dickens,
    Animal Farm: Orwell, The Hobbit: Tolkien, Harry Potter: Rowling, Anna Karenina: Tolstoy, Tom Sawyer: Twain }
  colour: {bananas: yellow, cherries: red, grass: green, amethysts: purple, sapphires: blue, snow: white, coal: black}
  habitat: {kangaroos: Australia, pandas: China, lemurs: Madagascar, llamas: Peru, moose: Canada, zebras: Kenya}
  section: {football: sports, elections: politics, stocks: finance, vaccines: health, films: cinema, storms: weather}
  material: {knitting: yarn, baking: flour, gardening: seeds, drawing: pencils, reading: books, pottery: clay}
  supplies: {smoking: cigarettes, drinking: whisky, gambling: dice, gaming: console, hunting: rifle, golf: clubs}
  place: {heights: tower, drowning: pool, blood: hospital, clowns: circus, bats: cave, ghosts: cemetery}
  made_of: {milk: yogurt, eggs: omelettes, wheat: pasta, fish: salmon, soy: tofu, cocoa: chocolate}
  country: {Oslo: Norway, Baghdad: Iraq, Tehran: Iran, Helsinki: Finland, Vienna: Austria, Budapest: Hungary}
  unit: {weight: grams, distance: miles, temperature: degrees, volume: liters, duration: seconds, power: watts}
  thanks: {French: Merci, Spanish: Gracias, German: Danke, Italian: Grazie, Japanese: Arigato, Portuguese: Obrigado}
  domain: {Germany: .de, France: .fr, Japan: .jp, Canada: .ca, Brazil: .br, Russia: .ru}
  script: {Russian: Cyrillic, English: Latin, Korean: Hangul, Hindi: Devanagari, Japanese: Kana, Persian: Arabic}
  month: {one: January, two: February, three: March, four: April, six: June, ten: October, twelve: December}
  period: {hourly: hour, daily: day, weekly: week, monthly: month, annually: year, quarterly: quarter}
  zone: {London: GMT, New York: EST, Tokyo: JST, Seattle: PST, Berlin: CET, Delhi: IST}
  days: {week: seven, fortnight: fourteen, month: thirty, quarter: ninety, day: one}
  building: {mechanic: garage, farmer: barn, gardener: greenhouse, priest: chapel, sailor: boathouse, soldier: armory}
  vehicle: {aviation: plane, haulage: truck, farming: tractor, sailing: yacht, railways: train, spaceflight: rocket}
  content: {YouTube: videos, GitHub: code, Flickr: photos, Spotify: music, arXiv: papers, Twitter: tweets}
  service: {Amazon: AWS, Microsoft: Azure, Google: Gmail, Apple: iCloud, Adobe: Photoshop, Atlassian: Jira}
  language: {iOS: Swift, Android: Kotlin, browsers: JavaScript, Arduino: C++, Flutter: Dart, Ethereum: Solidity}
  linter: {Python: pylint, JavaScript: ESLint, Ruby: RuboCop, Rust: Clippy, Java: Checkstyle, Bash: ShellCheck}
  printer: {Python: print, Bash: echo, Ruby: puts, JavaScript: console.log, C: printf, Pascal: writeln}
  installer: {Ubuntu: apt, Fedora: dnf, Arch: pacman, macOS: brew, Windows: winget, Alpine: apk}
