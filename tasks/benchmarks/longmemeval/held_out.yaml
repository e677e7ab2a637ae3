# The wordings that scores are reported on. They are model-written, and no model's or store's score chose or changed
# one. Train and tune on templates.yaml, which describes the format.
changes:
  - "Update: {say} instead."
  - "Starting today, {say} instead."
  - "Things changed: {say} now."
  - "Big news: {say} these days."

topics:
  - name: preferences/drink
    say: "{key} prefers {value} at breakfast."
    same: "{key} prefers the same at breakfast as {other}."
    plain:
      ask: ["What does {key} prefer at breakfast?", "At breakfast {key} prefers"]
      first: ["What did {key} first prefer at breakfast?", "At first {key} preferred"]
    paraphrase:
      ask: ["Which morning drink suits {key}?", "The drink for {key} is"]
      first: ["Which morning drink suited {key} originally?", "Originally it was"]
    values: tea coffee milk juice water cocoa lemonade cider
  - name: preferences/music
    say: "{key} listens to {value} most."
    same: "{key} listens to the same as {other}."
    plain:
      ask: ["What does {key} listen to most?", "{key} listens to"]
      first: ["What did {key} first listen to most?", "At first {key} listened to"]
    paraphrase:
      ask: ["Which music genre would please {key}?", "The genre for {key} is"]
      first: ["Which music genre pleased {key} originally?", "Originally it was"]
    values: rock pop folk blues metal techno reggae punk disco soul
  - name: preferences/travel
    say: "{key} likes to travel by {value}."
    same: "{key} likes to travel the same way as {other}."
    plain:
      ask: ["How does {key} like to travel?", "{key} likes to travel by"]
      first: ["How did {key} first like to travel?", "At first {key} liked to travel by"]
    paraphrase:
      ask: ["Which transport should I book for {key}?", "Book {key} a"]
      first: ["Which transport did {key} favor originally?", "Originally it was the"]
    values: train bus plane boat taxi tram bike car
  - name: preferences/color
    say: "{key} loves the color {value} best."
    same: "{key} loves the same color as {other}."
    plain:
      ask: ["Which color does {key} love best?", "{key} loves the color"]
      first: ["Which color did {key} first love best?", "At first {key} loved"]
    paraphrase:
      ask: ["What is {key}'s favorite shade?", "{key}'s favorite shade is"]
      first: ["What was {key}'s original favorite shade?", "Originally it was"]
    values: red green blue yellow purple orange pink brown black white

  - name: prohibitions/food
    say: "{key} must never eat {value}."
    same: "{key} must never eat the same thing as {other}."
    plain:
      ask: ["What must {key} never eat?", "{key} must never eat"]
      first: ["At first, what could {key} never eat?", "At first {key} could never eat"]
    paraphrase:
      ask: ["Which food is off limits for {key}?", "The food to avoid is"]
      first: ["Which food was originally off limits for {key}?", "Originally it was"]
    values: eggs nuts fish pork beef wheat cheese shrimp soy corn
  - name: prohibitions/subject
    say: "{key} refuses to discuss {value}."
    same: "{key} refuses to discuss the same thing as {other}."
    plain:
      ask: ["What does {key} refuse to discuss?", "{key} refuses to discuss"]
      first: ["What did {key} first refuse to discuss?", "At first {key} refused to discuss"]
    paraphrase:
      ask: ["Which topic is taboo around {key}?", "The taboo topic is"]
      first: ["Which topic was originally taboo around {key}?", "Originally it was"]
    values: politics religion money health family marriage taxes war
  - name: prohibitions/sport
    say: "{key} is not allowed to play {value}."
    same: "{key} is not allowed to play the same game as {other}."
    plain:
      ask: ["What is {key} not allowed to play?", "{key} is not allowed to play"]
      first: ["At first, what was {key} not allowed to play?", "At first it was"]
    paraphrase:
      ask: ["Which sport is forbidden for {key}?", "The forbidden sport is"]
      first: ["Which sport was originally forbidden for {key}?", "Originally it was"]
    values: tennis rugby soccer hockey golf baseball basketball volleyball
  - name: prohibitions/fabric
    say: "{key} cannot wear {value}."
    same: "{key} cannot wear the same stuff as {other}."
    plain:
      ask: ["What is it that {key} cannot wear?", "{key} cannot wear"]
      first: ["At first, what could {key} not wear?", "At first {key} could not wear"]
    paraphrase:
      ask: ["Which fabric is ruled out for {key}'s clothes?", "The fabric to avoid is"]
      first: ["Which fabric was originally ruled out for {key}?", "Originally it was"]
    values: wool silk linen nylon leather cotton velvet fur

  - name: formats/file
    say: "{key} wants reports as {value} files."
    same: "{key} wants reports in the same form as {other}."
    plain:
      ask: ["As what files does {key} want reports?", "{key} wants reports as"]
      first: ["As what files did {key} first want reports?", "At first {key} wanted"]
    paraphrase:
      ask: ["Which format should {key}'s documents be in?", "The format for {key} is"]
      first: ["Which document format did {key} ask for originally?", "Originally it was"]
    values: PDF HTML CSV XML JSON Word Excel
  - name: formats/language
    say: "{key} reads emails only in {value}."
    same: "{key} reads emails in the same tongue as {other}."
    plain:
      ask: ["In what does {key} read emails?", "{key} reads emails only in"]
      first: ["In what did {key} first read emails?", "At first {key} read emails in"]
    paraphrase:
      ask: ["Which language should I write to {key} in?", "Write to {key} in"]
      first: ["Which language did {key} need originally?", "Originally it was"]
    values: French German Spanish Italian Polish Dutch Greek Korean Swedish Turkish
  - name: formats/currency
    say: "{key} gets invoices in {value}."
    same: "{key} gets invoices in the same money as {other}."
    plain:
      ask: ["In what does {key} get invoices?", "{key} gets invoices in"]
      first: ["In what did {key} first get invoices?", "At first {key} got invoices in"]
    paraphrase:
      ask: ["Which currency do we bill {key} in?", "Bill {key} in"]
      first: ["Which currency did we bill {key} in originally?", "Originally it was"]
    values: dollars euros pounds yen francs pesos rupees yuan
  - name: formats/font
    say: "{key} sets slides in the {value} font."
    same: "{key} sets slides in the same font as {other}."
    plain:
      ask: ["In which font does {key} set slides?", "{key} sets slides in"]
      first: ["In which font did {key} first set slides?", "At first {key} set slides in"]
    paraphrase:
      ask: ["Which typeface do {key}'s presentations use?", "They use"]
      first: ["Which typeface did {key} use originally?", "Originally it was"]
    values: Arial Georgia Courier Times Verdana Calibri Helvetica Futura

  - name: schedules/day_off
    say: "{key} takes {value} off each week."
    same: "{key} takes the same time off each week as {other}."
    plain:
      ask: ["What does {key} take off each week?", "Each week {key} takes off"]
      first: ["What did {key} first take off each week?", "At first {key} took off"]
    paraphrase:
      ask: ["On which weekday is {key} absent from work?", "{key} is absent on"]
      first: ["On which weekday was {key} absent originally?", "Originally it was"]
    values: Monday Tuesday Wednesday Thursday Friday
  - name: schedules/holiday
    say: "{key} goes on holiday every {value}."
    same: "{key} goes on holiday at the same time as {other}."
    plain:
      ask: ["When does {key} go on holiday?", "{key} goes on holiday every"]
      first: ["When did {key} first go on holiday?", "At first {key} went every"]
    paraphrase:
      ask: ["In which season is {key}'s vacation?", "{key}'s vacation is in"]
      first: ["In which season was {key}'s vacation originally?", "Originally it was in"]
    values: spring summer autumn winter
  - name: schedules/exercise
    say: "{key} goes to the gym at {value}."
    same: "{key} goes to the gym together with {other}."
    plain:
      ask: ["When does {key} go to the gym?", "{key} goes to the gym at"]
      first: ["When did {key} first go to the gym?", "At first {key} went at"]
    paraphrase:
      ask: ["What time does {key} exercise?", "{key} exercises at"]
      first: ["What time did {key} exercise originally?", "Originally it was at"]
    values: dawn noon dusk midnight
  - name: schedules/salary
    say: "{key} receives wages {value}."
    same: "{key} receives wages on the same dates as {other}."
    plain:
      ask: ["When does {key} receive wages?", "{key} receives wages"]
      first: ["When did {key} first receive wages?", "At first {key} received wages"]
    paraphrase:
      ask: ["How often is {key} paid?", "{key} is paid"]
      first: ["How often was {key} paid originally?", "Originally {key} was paid"]
    values: daily weekly monthly quarterly yearly

  - name: access/room
    say: "{key}'s badge opens only the {value}."
    same: "{key}'s badge opens the same door as {other}'s."
    plain:
      ask: ["What does {key}'s badge open?", "{key}'s badge opens the"]
      first: ["What did {key}'s badge first open?", "At first it opened the"]
    paraphrase:
      ask: ["Which room may {key} enter?", "{key} may enter the"]
      first: ["Which room could {key} enter originally?", "Originally it was the"]
    values: lab garage kitchen basement vault studio workshop lobby
  - name: access/role
    say: "{key} has {value} rights on the wiki."
    same: "{key} has the same rights on the wiki as {other}."
    plain:
      ask: ["Which rights does {key} have on the wiki?", "On the wiki {key} has the rights of"]
      first: ["Which rights did {key} first have on the wiki?", "At first {key} had the rights of"]
    paraphrase:
      ask: ["What is {key}'s permission level?", "{key}'s permission level is"]
      first: ["What was {key}'s original permission level?", "Originally it was"]
    values: admin editor viewer guest owner moderator
  - name: access/environment
    say: "{key} may deploy only to {value}."
    same: "{key} may deploy to the same place as {other}."
    plain:
      ask: ["Where may {key} deploy?", "{key} may deploy only to"]
      first: ["Where could {key} deploy at first?", "At first {key} could deploy to"]
    paraphrase:
      ask: ["Which environment can {key} release code in?", "{key} can release in"]
      first: ["Which environment could {key} release in originally?", "Originally it was"]
    values: staging production testing sandbox preview demo
  - name: access/budget
    say: "{key} approves spending on {value}."
    same: "{key} approves the same spending as {other}."
    plain:
      ask: ["What does {key} approve spending on?", "{key} approves spending on"]
      first: ["What did {key} first approve spending on?", "At first it was"]
    paraphrase:
      ask: ["Which purchases can {key} authorize?", "{key} can authorize"]
      first: ["Which purchases could {key} authorize originally?", "Originally it was"]
    values: software hardware furniture catering advertising books

  - name: code/language
    say: "{key} writes scripts in {value}."
    same: "{key} writes scripts the same way as {other}."
    plain:
      ask: ["In what does {key} write scripts?", "{key} writes scripts in"]
      first: ["In what did {key} first write scripts?", "At first {key} wrote scripts in"]
    paraphrase:
      ask: ["Which programming language does {key} use?", "{key} programs in"]
      first: ["Which programming language did {key} use originally?", "Originally it was"]
    values: Python Ruby Perl Java Rust Lua Swift PHP
  - name: code/branch
    say: "{key} merges into the {value} branch."
    same: "{key} merges into the same branch as {other}."
    plain:
      ask: ["Into which branch does {key} merge?", "{key} merges into the branch"]
      first: ["Into which branch did {key} first merge?", "At first {key} merged into"]
    paraphrase:
      ask: ["What should {key}'s pull requests target?", "They should target"]
      first: ["What did {key}'s pull requests target originally?", "Originally it was"]
    values: main trunk develop stable master beta
  - name: code/naming
    say: "{key} names variables in {value} case."
    same: "{key} names variables in the same case as {other}."
    plain:
      ask: ["In which case does {key} name variables?", "{key} names variables in"]
      first: ["In which case did {key} first name variables?", "At first {key} named them in"]
    paraphrase:
      ask: ["Which style do {key}'s identifiers follow?", "The style is"]
      first: ["Which style did {key}'s identifiers follow originally?", "Originally it was"]
    values: snake camel kebab upper lower
  - name: code/license
    say: "{key} publishes libraries under {value}."
    same: "{key} publishes libraries under the same terms as {other}."
    plain:
      ask: ["Under what does {key} publish libraries?", "{key} publishes libraries under"]
      first: ["Under what did {key} first publish libraries?", "At first it was"]
    paraphrase:
      ask: ["Which license do {key}'s packages carry?", "The license is"]
      first: ["Which license did {key}'s packages carry originally?", "Originally it was"]
    values: MIT GPL BSD Apache MPL ISC

month:
  - name: month/call
    say: I phoned {key} today.
    plain: {ask: ["In which month did I phone {key}?", "You phoned {key} in the month of"]}
    paraphrase: {ask: ["In which month was my call with {key}?", "The call was in the month of"]}
  - name: month/gift
    say: I gave {key} a present today.
    plain: {ask: ["In which month did I give {key} a present?", "You gave it in the month of"]}
    paraphrase: {ask: ["In which month did {key} get my gift?", "{key} got it in the month of"]}
  - name: month/quarrel
    say: I argued with {key} today.
    plain: {ask: ["In which month did I argue with {key}?", "You argued in the month of"]}
    paraphrase: {ask: ["In which month was my quarrel with {key}?", "The quarrel was in the month of"]}
order:
  - name: order/hire
    say: I hired {key} today.
    plain: {ask: ["Who did I hire first, {key} or {other}?", "First you hired"]}
    paraphrase: {ask: ["Who joined my staff first, {key} or {other}?", "The first to join was"]}
  - name: order/repay
    say: I repaid {key} today.
    plain: {ask: ["Who did I repay first, {key} or {other}?", "First you repaid"]}
    paraphrase: {ask: ["Who got their money back first, {key} or {other}?", "The first was"]}
  - name: order/lunch
    say: I had lunch with {key} today.
    plain: {ask: ["Who did I have lunch with first, {key} or {other}?", "First you had lunch with"]}
    paraphrase: {ask: ["Who shared a meal with me first, {key} or {other}?", "The first was"]}
