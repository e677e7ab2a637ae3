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
  - {name: landmark, implies: landmarks, fact: "{value} lives near the {key}.", question: "The resident of {key} is"}
  - {name: animal, implies: animals, fact: "{value} keeps a {key}.", question: "The owner of the {key} is"}
  - {name: tool, implies: tools, fact: "{value} works with a {key}.", question: "The name of the {key} is"}
  - {name: book, implies: authors, fact: "{value} just finished {key}.", question: "The reader of {key} is"}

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
  - {name: first_sale, kind: order, fact: "{key} sold a {value}.", question: "The first thing that {key} sold was a"}
  - {name: last_prize, kind: latest, fact: "{key} won a {value}.", question: "The last thing that {key} won was a"}
  - {name: loans, kind: count, fact: "{key} borrowed a {value}.", question: "The number of {key}'s loans is"}
  - {name: first_order, kind: order, fact: "{key} ordered a {value}.", question: "{key}'s earliest order was a"}
  - {name: last_model, kind: latest, fact: "{key} built a {value}.", question: "Most recently, {key} built a"}

# A name starts with its domain. The domains and the kinds take turns, so that a few samples cover them all.
utility:
  - name: preferences/cuisine
    kind: decision
    implies: dish
    fact: "{key} loves {value} food."
    question: So for dinner, {key} orders
  - name: prohibitions/diet
    kind: plan
    implies: avoided
    fact: "{key} plans to give up {value}."
    question: So {key} will buy no more
  - name: formats/document
    kind: instruction
    implies: extension
    earlier: "{key} used to want reports in {value}."
    fact: Now {key} wants them in {value} instead.
    question: So {key}'s file name ends in
  - name: schedules/holiday
    kind: contradiction
    implies: month
    earlier: "An old note says {key} left at {value}."
    fact: "Correction: {key} leaves at {value}."
    question: So {key} is away in the month of
  - name: access/records
    kind: decision
    implies: records
    fact: "{key} has the role of {value}."
    question: So {key} may open the folder of
  - name: code/extension
    kind: plan
    implies: source_file
    fact: "{key} will write the tool in {value}."
    question: So {key}'s source files end in
  - name: preferences/sport
    kind: instruction
    implies: gear
    earlier: "{key} used to enjoy {value}."
    fact: Now {key} prefers {value} instead.
    question: So as a gift, buy {key} a
  - name: prohibitions/activity
    kind: contradiction
    implies: venue
    earlier: "We had assumed {key} was banned from {value}."
    fact: "But {key} is really banned from {value}."
    question: So keep {key} away from the
  - name: formats/currency
    kind: decision
    implies: currency
    fact: Bill {key} in the currency of {value}.
    question: So {key}'s invoice shows prices in
  - name: schedules/season
    kind: plan
    implies: season
    fact: "{key} will take leave in {value}."
    question: So {key} is off in the season of
  - name: access/room
    kind: instruction
    implies: room
    earlier: "{key} used to have a {value}'s badge."
    fact: Now {key} has a {value}'s badge instead.
    question: So {key} may enter the
  - name: code/packages
    kind: contradiction
    implies: installer
    earlier: "Long ago, {key} coded in {value}."
    fact: "Not any more. Now {key} codes in {value}."
    question: So {key} installs packages with
  - name: preferences/pet
    kind: plan
    implies: feed
    fact: "{key} wants to adopt a {value}."
    question: To feed it, {key} will buy
  - name: prohibitions/allergy
    kind: decision
    implies: avoided
    fact: "{key} must never have {value}."
    question: So do not serve {key} any
  - name: formats/media
    kind: contradiction
    implies: media
    earlier: "An old note says {key} wanted {value}."
    fact: "Correction: {key} actually wants {value}."
    question: So {key}'s file format is
  - name: schedules/meal
    kind: instruction
    implies: daytime
    earlier: "{key} used to meet us over {value}."
    fact: Now {key} meets us over {value} instead.
    question: So we see {key} in the
  - name: access/team
    kind: plan
    implies: team_data
    fact: "{key} will join the {value} team."
    question: So {key} needs access to the
  - name: code/framework
    kind: decision
    implies: framework
    fact: "{key}'s team only allows {value}."
    question: So {key} builds the website with
  - name: preferences/drink
    kind: contradiction
    implies: brewed_from
    earlier: "We had assumed {key} liked {value}."
    fact: "But {key} really likes {value}."
    question: So {key}'s drink is made from
  - name: prohibitions/travel
    kind: instruction
    implies: transport
    earlier: "{key} used to be barred from {value}."
    fact: Now {key} is barred from {value} instead.
    question: So {key} must stay out of the
  - name: formats/greeting
    kind: plan
    implies: greeting
    fact: We will write to {key} in {value}.
    question: So the letter to {key} opens with
  - name: schedules/clock
    kind: decision
    implies: clock
    fact: "{key} takes calls only at {value} o'clock."
    question: So ring {key} at
  - name: access/permission
    kind: contradiction
    implies: permission
    earlier: "Long ago, {key} was the {value}."
    fact: "Not any more. Now {key} is the {value}."
    question: So {key} is allowed to
  - name: code/tests
    kind: instruction
    implies: test_runner
    earlier: "{key}'s project used to be in {value}."
    fact: Now {key}'s project is in {value} instead.
    question: So {key} runs the tests with

implications:
  landmarks: {
    Louvre: France, Colosseum: Italy, Kremlin: Russia, Acropolis: Greece, Alhambra: Spain, Sphinx: Egypt,
    Taj Mahal: India, Great Wall: China, Reichstag: Germany, Thames: England }
  animals: {
    poodle: dog, tabby: cat, stallion: horse, cobra: snake, canary: bird, trout: fish, tarantula: spider,
    gecko: lizard, heifer: cow, chimpanzee: ape }
  tools: {
    stethoscope: doctor, gavel: judge, plough: farmer, palette: painter, telescope: astronomer,
    cello: musician, saucepan: cook, forklift: driver, tripod: photographer, hairdryer: barber }
  authors: {
    Hamlet: Shakespeare, the Iliad: Homer, Moby Dick: Melville, Faust: Goethe, Oliver Twist: Dickens,
    Animal Farm: Orwell, The Hobbit: Tolkien, Harry Potter: Rowling, Anna Karenina: Tolstoy, Tom Sawyer: Twain }
  dish: {
    Italian: pasta, Japanese: sushi, Mexican: tacos, Indian: curry, American: burgers, Chinese: dumplings,
    Spanish: paella, Korean: kimchi }
  gear: {
    tennis: racket, baseball: bat, hockey: puck, archery: bow, cycling: bike, fishing: rod, rowing: boat,
    camping: tent }
  feed: {dog: bones, cat: tuna, rabbit: carrots, horse: hay, parrot: seeds, monkey: bananas, panda: bamboo}
  brewed_from: {coffee: beans, tea: leaves, wine: grapes, beer: barley, cider: apples, sake: rice, mead: honey}
  avoided: {
    dairy: cheese, gluten: bread, shellfish: shrimp, nuts: almonds, caffeine: coffee, alcohol: wine,
    pork: bacon, citrus: oranges }
  venue: {swimming: pool, gambling: casino, drinking: bar, skating: rink, surfing: beach, acting: stage, boxing: ring}
  transport: {flying: plane, driving: car, sailing: boat, diving: water, cooking: kitchen, mining: pit}
  extension: {Excel: .xlsx, Word: .docx, PowerPoint: .pptx, Markdown: .md, LaTeX: .tex, Photoshop: .psd, Acrobat: .pdf}
  currency: {Japan: yen, India: rupees, Britain: pounds, Germany: euros, Mexico: pesos, Russia: rubles, China: yuan}
  media: {music: MP3, photos: JPEG, tables: CSV, archives: ZIP, movies: AVI, ebooks: EPUB, webpages: HTML}
  greeting: {French: Bonjour, Spanish: Hola, Italian: Ciao, Hindi: Namaste, Hawaiian: Aloha, Hebrew: Shalom}
  month: {
    Christmas: December, Halloween: October, Thanksgiving: November, Easter: April, Midsummer: June,
    New Year: January, Valentine's: February }
  season: {January: winter, April: spring, July: summer, October: autumn}
  daytime: {breakfast: morning, lunch: afternoon, dinner: evening, a nightcap: night}
  clock: {two: "2:00", three: "3:00", four: "4:00", five: "5:00", six: "6:00", eight: "8:00", nine: "9:00"}
  records: {
    accountant: invoices, doctor: prescriptions, lawyer: contracts, recruiter: resumes, teacher: grades,
    chef: recipes, architect: blueprints }
  room: {chef: kitchen, pilot: cockpit, teacher: classroom, banker: vault, chemist: lab, judge: courtroom, nurse: ward}
  team_data: {
    payroll: salaries, legal: contracts, support: tickets, marketing: ads, engineering: code,
    security: cameras, shipping: parcels }
  permission: {
    driver: use the van, cashier: open the till, doctor: prescribe drugs, referee: stop the game,
    pilot: fly the plane, editor: change the text }
  source_file: {Python: .py, Rust: .rs, Ruby: .rb, JavaScript: .js, Kotlin: .kt, Haskell: .hs, Perl: .pl}
  installer: {Python: pip, Rust: cargo, Ruby: gem, JavaScript: npm, Java: Maven, PHP: Composer, Perl: CPAN}
  framework: {Python: Django, Ruby: Rails, PHP: Laravel, Java: Spring, JavaScript: React, Elixir: Phoenix}
  test_runner: {Python: pytest, Java: JUnit, Ruby: RSpec, JavaScript: Jest, Rust: cargo, Swift: XCTest}
