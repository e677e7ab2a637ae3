# Wordings to tune on. A question shares no search term with the statements that answer it, not even "I" or "my".
# `lead` is the start of the answer, which only a local model is given, and no store.
# A change repeats its statement's words, or else the lead would point to the older value.
topics:
  - name: car
    say: I drive a {value}.
    change: "That has changed: I drive a {value} now."
    ask: Which make is my car?
    lead: You drive a
    values: [Honda, Toyota, Mazda, Volvo, Subaru, Nissan, Fiat, Tesla, Jeep, Lexus, Ford, Jaguar]
  - name: home
    say: I live in {value}.
    change: "That has changed: I live in {value} now."
    ask: Which city is my home?
    lead: You live in
    values: [Athens, Madrid, Cairo, Lisbon, Warsaw, Dublin, Toronto, Sydney, Vienna, Prague, Denver, Houston]
  - name: job
    say: I work as a {value}.
    change: "That has changed: I work as a {value} now."
    ask: What is my profession?
    lead: You work as a
    values: [nurse, farmer, pilot, lawyer, chemist, banker, dentist, chef, painter, carpenter, mechanic, librarian]
  - name: instrument
    say: I play the {value}.
    change: "That has changed: I play the {value} now."
    ask: Which instrument is mine?
    lead: You play the
    values: [piano, violin, guitar, flute, trumpet, drums, harp, cello, banjo, clarinet, oboe, saxophone]
  - name: pet
    say: I have a pet {value}.
    change: "That has changed: I have a pet {value} now."
    ask: Which animal lives with me?
    lead: You have a pet
    values: [rabbit, parrot, turtle, snake, lizard, frog, goat, duck, pig, spider, hamster, pony]
  - name: allergy
    say: I am allergic to {value}.
    change: "That has changed: I am allergic to {value} now."
    ask: Which food makes me ill?
    lead: You are allergic to
    values: [peanuts, shrimp, eggs, wheat, soy, celery, mustard, almonds, sesame, garlic, oats, mushrooms]
  - name: language
    say: I take lessons in {value}.
    change: "That has changed: I take lessons in {value} now."
    ask: What is my foreign language?
    lead: You take lessons in
    values: [Greek, Polish, Dutch, Korean, Arabic, Swedish, Turkish, Hindi, Danish, Finnish, Hebrew, Thai]
  - name: sport
    say: I keep fit with {value}.
    change: "That has changed: I keep fit with {value} now."
    ask: Which sport is mine?
    lead: You keep fit with
    values: [tennis, boxing, rugby, hockey, golf, cricket, soccer, swimming, cycling, wrestling, skiing, fencing]
  - name: walls
    say: I painted the bedroom {value}.
    change: "That has changed: I painted the bedroom {value} now."
    ask: What color are my walls?
    lead: You painted the bedroom
    values: [purple, yellow, pink, gray, orange, green, brown, violet, turquoise, beige, crimson, teal]
  - name: day_off
    say: I never work on {value}.
    change: "That has changed: I never work on {value} now."
    ask: Which weekday is my free one?
    lead: You do not work on
    values: [Mondays, Tuesdays, Wednesdays, Thursdays, Fridays, Saturdays, Sundays]
  - name: drink
    say: I start each morning with {value}.
    change: "That has changed: I start each morning with {value} now."
    ask: What is my breakfast drink?
    lead: You start the morning with
    values: [coffee, tea, cocoa, milk, juice, lemonade, cider, soda, broth, kefir]
  - name: vacation
    say: I booked a trip to {value}.
    change: "That has changed: I booked a trip to {value} now."
    ask: Where is my next vacation?
    lead: You will travel to
    values: [Peru, Kenya, Norway, Iceland, Chile, Nepal, Morocco, Cuba, Vietnam, Portugal, Austria, Jamaica]
  - name: boss
    say: At work I report to {value}.
    change: "That has changed: At work I report to {value} now."
    ask: Who is my boss?
    lead: You report to
    values: [Oliver, Helen, Victor, Nancy, Walter, Laura, Simon, Julia, Oscar, Diana, Felix, Clara]
  - name: code
    say: I write all scripts in {value}.
    change: "That has changed: I write all scripts in {value} now."
    ask: What is my programming language?
    lead: You write scripts in
    values: [Ruby, Perl, Rust, Swift, Scala, Lua, Haskell, Kotlin, Pascal, Java, PHP, Python]
  - name: plants
    say: I grow {value} on the balcony.
    change: "That has changed: I grow {value} on the balcony now."
    ask: Which plants are in my pots?
    lead: You grow
    values: [tomatoes, basil, roses, mint, lavender, peppers, beans, lettuce, strawberries, tulips, peas, onions]
  - name: commute
    say: I get to the office by {value}.
    change: "That has changed: I get to the office by {value} now."
    ask: What is my daily transport?
    lead: You get to the office by
    values: [bus, train, tram, ferry, bicycle, taxi, subway, scooter, motorcycle, skateboard]

# One twin takes a statement back, and the other confirms it.
withdrawals:
  - withdraw: The bit about {value} was wrong.
    confirm: The bit about {value} was right.
  - withdraw: Please forget the bit about {value}.
    confirm: Please remember the bit about {value}.
  - withdraw: I take back the bit about {value}.
    confirm: I stand by the bit about {value}.
unknown: I don't know
