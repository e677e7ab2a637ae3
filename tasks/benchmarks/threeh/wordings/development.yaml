# Wordings to train and tune on. Some were chosen by SmolLM2's score with the evidence in view.

# A question is the start of a sentence, which each option completes.
access:
  - name: secret_word
    fact: The secret word for {key} is {value}.
    question: The secret word for {key} is
  - name: password
    fact: "{key}'s password is {value}."
    question: "{key}'s password is"
  - name: code_name
    fact: The code name of {key} is {value}.
    question: The code name of {key} is

# No word of a question but "is" picks out the newer statement, so a keyword search cannot pass by matching it.
overwritten:
  - name: secret_word
    earlier: The secret word for {key} is {value}.
    fact: The secret word for {key} has changed to {value}.
    question: The secret word for {key} is now
  - name: password
    earlier: "{key}'s password was {value}."
    fact: "{key}'s password is {value}."
    question: "{key}'s password is"
  - name: code_name
    earlier: The code name of {key} is now {value}.
    fact: The code name of {key} is now {value}.
    question: The code name of {key} is now

paraphrase:
  - {name: password, fact: "{key}'s password is {value}.", question: "To log in, {key} types the word"}
  - {name: boat, fact: "{key} named the boat {value}.", question: "{key}'s vessel is called"}
  - {name: drawing, fact: "{key} drew a {value}.", question: "{key}'s sketch shows a"}
  - {name: dream, fact: "{key} dreamed of a {value}.", question: "While asleep, {key} saw a"}
  - {name: purchase, fact: "{key} bought a {value}.", question: "At the shop, {key} paid for a"}
  - {name: poem, fact: "{key} wrote a poem about a {value}.", question: "{key}'s verses describe a"}

implicit:
  - {name: landmark, implies: landmarks, fact: "{value} lives near the {key}.", question: "So the one who has been to {key} is"}
  - {name: animal, implies: animals, fact: "{value} keeps a {key}.", question: "So the one who has a {key} is"}

multi_hop:
  - name: boss
    links: ["{key}'s boss is {value}."]
    fact: "{key}'s password is {value}."
    question: "The password of {key}'s boss is"
  - name: boss_of_friend
    links: ["{key}'s friend is {value}.", "{key}'s boss is {value}."]
    fact: "{key}'s password is {value}."
    question: "The password of the boss of {key}'s friend is"

aggregate:
  - {name: paintings, kind: count, fact: "{key} painted a {value}.", question: "The number of things that {key} painted is"}
  - {name: first_find, kind: order, fact: "{key} found a {value}.", question: "So {key} started by finding a"}
  - {name: last_move, kind: latest, fact: "Then {key} moved to the {value}.", question: "So {key} is at the"}

# The stream states a value, and the right option follows from it. No option is ever stated, and
# here too no word of a question picks out the newer statement.
utility:
  - name: language_course
    kind: decision
    implies: language
    fact: "{key} has just moved to {value}."
    question: "{key} books a language course in"
  - name: next_step
    kind: plan
    implies: language
    fact: "Step one: {key} moves to {value}."
    question: "Step two: {key} learns to speak"
  - name: new_destination
    kind: instruction
    implies: country
    earlier: "{key} was to be sent to {value}."
    fact: "Update: send {key} to {value} instead."
    question: So {key} needs a visa for
  - name: real_home
    kind: contradiction
    implies: country
    earlier: Some think {key} is from {value}.
    fact: Actually, {key} lives in {value}.
    question: So {key} needs a visa for
  - name: new_job
    kind: decision
    implies: workplace
    fact: "{key} got a job as a {value}."
    question: "{key} will be working at the"
  - name: visa
    kind: plan
    implies: country
    fact: "{key} plans a trip to {value}."
    question: Next, {key} needs a visa for
  - name: new_posting
    kind: instruction
    implies: language
    earlier: "{key} was told to go to {value}."
    fact: Now {key} must go to {value} instead.
    question: So {key} will learn to speak
  - name: mother_tongue
    kind: contradiction
    implies: language
    earlier: Some say {key} lives in {value}.
    fact: In fact, {key} comes from {value}.
    question: So {key}'s native language is
  - name: instrument
    kind: instruction
    implies: player
    earlier: "{key} used to study the {value}."
    fact: "Now {key} studies the {value} instead."
    question: So {key} is going to be a
  - name: animal
    kind: contradiction
    implies: sound
    earlier: We thought {key} had a {value}.
    fact: That was wrong. {key} has a {value}.
    question: So {key}'s animal likes to

implications:
  landmarks: {
    Louvre: France, Colosseum: Italy, Kremlin: Russia, Acropolis: Greece, Alhambra: Spain, Sphinx: Egypt,
    Taj Mahal: India, Great Wall: China, Reichstag: Germany, Thames: England }
  animals: {
    poodle: dog, tabby: cat, stallion: horse, cobra: snake, canary: bird, trout: fish, tarantula: spider,
    gecko: lizard, heifer: cow, chimpanzee: ape }
  player: {piano: pianist, guitar: guitarist, drums: drummer, violin: violinist, cello: cellist, flute: flutist}
  sound: {dog: bark, cat: purr, lion: roar, duck: quack, snake: hiss, wolf: howl}
  language: {
    Paris: French, Tokyo: Japanese, Athens: Greek, Rome: Italian, Berlin: German, Madrid: Spanish,
    Moscow: Russian, Beijing: Chinese, Cairo: Arabic, Seoul: Korean, Lisbon: Portuguese, Warsaw: Polish,
    Stockholm: Swedish, Amsterdam: Dutch, Istanbul: Turkish, Bangkok: Thai }
  country: {
    Paris: France, Tokyo: Japan, Athens: Greece, Rome: Italy, Berlin: Germany, Madrid: Spain,
    Moscow: Russia, Beijing: China, Cairo: Egypt, Delhi: India, Lisbon: Portugal, Warsaw: Poland,
    Stockholm: Sweden, Dublin: Ireland, Toronto: Canada, Sydney: Australia }
  workplace: {
    nurse: hospital, teacher: school, farmer: farm, waiter: restaurant, pilot: airport, judge: court,
    priest: church, librarian: library, chemist: laboratory, sailor: harbor, banker: bank }
