# The wordings that are reported on. No system may be trained or tuned on them, and no sentence may be kept, dropped
# or changed for its own score. Try a new style in development.yaml.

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
    earlier: "{key}'s call sign is {value}."
    fact: "{key}'s call sign is changed to {value}."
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
  - name: preferences/pet
    kind: decision
    implies: feed
    fact: "{key} adores a pet {value}."
    question: So as a treat for it, {key} picks
  - name: prohibitions/embargo
    kind: plan
    implies: country
    fact: "{key} will stop all trade with {value}."
    question: So {key} sends no goods to the country of
  - name: formats/currency
    kind: instruction
    implies: currency
    earlier: "Old rule: {key} paid as they do in {value}."
    fact: "The old rule is void. Today {key} pays as they do in {value}."
    question: So {key}'s bills are in
  - name: schedules/season
    kind: contradiction
    implies: season
    earlier: "A memo claims {key} is away in {value}."
    fact: "Correction: {key} is actually away in {value}."
    question: So {key} is gone during the
  - name: access/licence
    kind: decision
    implies: vehicle
    fact: "{key} holds a permit for {value}."
    question: So {key} is allowed to steer a
  - name: code/tests
    kind: plan
    implies: test_runner
    fact: "{key} will build the service in {value}."
    question: So {key}'s unit tests will use
  - name: preferences/colour
    kind: instruction
    implies: colour
    earlier: "Old rule: {key} wanted the colour of {value}."
    fact: "The old rule is void. Today {key} wants the colour of {value}."
    question: So we paint {key}'s door
  - name: prohibitions/diet
    kind: contradiction
    implies: avoided
    earlier: "We had assumed {key} could not have {value}."
    fact: "But {key} really cannot have {value}."
    question: So {key}'s plate has no
  - name: formats/document
    kind: decision
    implies: extension
    fact: "{key} opens only files made with {value}."
    question: So the attachment for {key} ends in
  - name: schedules/holiday
    kind: plan
    implies: month
    fact: "{key} intends to move house at {value}."
    question: So {key}'s move is in the month of
  - name: access/account
    kind: instruction
    implies: content
    earlier: "Old rule: {key} could post on {value}."
    fact: "The old rule is void. Today {key} can post on {value}."
    question: So {key} may upload
  - name: code/extension
    kind: contradiction
    implies: source_file
    earlier: "A memo claims {key} programmed in {value}."
    fact: "Correction: {key} actually programs in {value}."
    question: So {key}'s file names end in
  - name: preferences/hobby
    kind: plan
    implies: material
    fact: "{key} is going to take up {value}."
    question: So a good present for {key} is
  - name: prohibitions/activity
    kind: decision
    implies: venue
    fact: "{key}'s doctor forbids {value}."
    question: So {key} must not go to the
  - name: formats/domain
    kind: contradiction
    implies: domain
    earlier: "We had assumed {key} hosted the site in {value}."
    fact: "But {key} really hosts the site in {value}."
    question: So {key}'s domain name ends in
  - name: schedules/clock
    kind: instruction
    implies: clock
    earlier: "Old rule: {key} started at {value} o'clock."
    fact: "The old rule is void. Today {key} starts at {value} o'clock."
    question: So {key}'s shift begins at
  - name: access/room
    kind: plan
    implies: room
    fact: "{key} will be hired as a {value}."
    question: So {key} needs a pass for the
  - name: code/platform
    kind: decision
    implies: language
    fact: "{key} develops only for {value}."
    question: So {key}'s programming language is
  - name: preferences/wildlife
    kind: contradiction
    implies: habitat
    earlier: "A memo claims {key} longed to see {value}."
    fact: "Correction: {key} actually longs to see {value}."
    question: So {key} should travel to
  - name: prohibitions/habit
    kind: instruction
    implies: supplies
    earlier: "Old rule: {key} had to give up {value}."
    fact: "The old rule is void. Today {key} has to give up {value}."
    question: So hide {key}'s
  - name: formats/units
    kind: plan
    implies: unit
    fact: "{key} will keep a chart of {value}."
    question: So the unit on {key}'s chart is
  - name: schedules/reports
    kind: decision
    implies: period
    fact: "{key} wants a review every {value}."
    question: So {key}'s review takes place
  - name: access/permission
    kind: contradiction
    implies: permission
    earlier: "We had assumed {key} was the {value}."
    fact: "But {key} is really the {value}."
    question: So {key} has the right to
  - name: code/packages
    kind: instruction
    implies: installer
    earlier: "Old rule: {key} had to use {value}."
    fact: "The old rule is void. Today {key} has to use {value}."
    question: So {key} fetches libraries with

# The utility tables, but for `period`, were chosen among those that SmolLM2-1.7B-Instruct knew in other sentences.
implications:
  cities: {
    Hiroshima: Japan, Venice: Italy, Munich: Germany, Seville: Spain, Marseille: France, Mumbai: India,
    Shanghai: China, Melbourne: Australia, Montreal: Canada, Liverpool: England }
  foods: {
    salmon: fish, cheddar: cheese, spaghetti: pasta, mango: fruit, sourdough: bread, venison: deer, pecans: nuts,
    basmati: rice, gazpacho: soup, strudel: pastry }
  tools: {
    stethoscope: doctor, gavel: judge, plough: farmer, palette: painter, handsaw: carpenter, cello: musician,
    saucepan: cook, forklift: driver, tripod: photographer, hairdryer: barber }
  authors: {
    Hamlet: Shakespeare, the Iliad: Homer, Moby Dick: Melville, Faust: Goethe, Oliver Twist: Dickens,
    Animal Farm: Orwell, The Hobbit: Tolkien, Harry Potter: Rowling, Anna Karenina: Tolstoy, Tom Sawyer: Twain }
  feed: {dog: bones, cat: tuna, rabbit: carrots, frog: flies, parrot: seeds, monkey: bananas, panda: bamboo}
  country: {Oslo: Norway, Baghdad: Iraq, Tehran: Iran, Helsinki: Finland, Vienna: Austria, Budapest: Hungary}
  currency: {Japan: yen, India: rupees, Britain: pounds, Germany: euros, Mexico: pesos, Russia: rubles, China: yuan}
  season: {January: winter, April: spring, July: summer, October: autumn}
  vehicle: {aviation: plane, haulage: truck, farming: tractor, sailing: yacht, railways: train, spaceflight: rocket}
  test_runner: {Python: pytest, Java: JUnit, Ruby: RSpec, JavaScript: Jest, Rust: cargo, Swift: XCTest}
  colour: {bananas: yellow, cherries: red, grass: green, amethysts: purple, sapphires: blue, snow: white, coal: black}
  avoided: {
    dairy: cheese, gluten: bread, shellfish: shrimp, nuts: almonds, caffeine: coffee, alcohol: wine, pork: bacon,
    citrus: oranges }
  extension: {
    Excel: .xlsx, Word: .docx, PowerPoint: .pptx, Markdown: .md, LaTeX: .tex, Photoshop: .psd }
  month: {
    Christmas: December, Halloween: October, Thanksgiving: November, Easter: April, Midsummer: June,
    New Year: January, Valentine's: February }
  content: {Vimeo: videos, GitHub: code, Flickr: photos, Spotify: music, arXiv: papers}
  source_file: {Python: .py, Rust: .rs, Ruby: .rb, JavaScript: .js, Kotlin: .kt, Haskell: .hs, Perl: .pl}
  material: {knitting: yarn, baking: flour, gardening: seeds, drawing: pencils, reading: books, pottery: clay}
  venue: {swimming: pool, gambling: casino, drinking: bar, skating: rink, bowling: alley, acting: stage, boxing: ring}
  domain: {Germany: .de, France: .fr, Japan: .jp, Canada: .ca, Brazil: .br, Russia: .ru}
  clock: {two: "2:00", three: "3:00", four: "4:00", five: "5:00", six: "6:00", eight: "8:00", nine: "9:00"}
  room: {
    chef: kitchen, pilot: cockpit, teacher: classroom, banker: vault, chemist: lab, judge: courtroom, nurse: ward }
  language: {iOS: Swift, Android: Kotlin, browsers: JavaScript, Arduino: C++, Flutter: Dart, Ethereum: Solidity}
  habitat: {kangaroos: Australia, pandas: China, lemurs: Madagascar, llamas: Peru, moose: Canada, zebras: Kenya}
  supplies: {smoking: cigarettes, drinking: whisky, gambling: dice, fishing: rod, hunting: rifle, golf: clubs}
  unit: {weight: grams, distance: miles, temperature: degrees, volume: liters, duration: seconds, power: watts}
  period: {60 minutes: hourly, 24 hours: daily, 7 days: weekly, 30 days: monthly, 12 months: yearly, 90 days: quarterly}
  permission: {
    driver: use the van, cashier: open the till, doctor: prescribe drugs, referee: stop the game,
    pilot: fly the plane, editor: change the text }
  installer: {Python: pip, Rust: cargo, Ruby: gem, JavaScript: npm, Java: Maven, PHP: Composer, Perl: CPAN}
