# The wordings to train and tune on. The plain ones were chosen by SmolLM2-135M-Instruct's score with the evidence in view.
#
# `say` states a fact, one of `changes` restates it with a new value, and `same` links it to another person. Under each
# condition, `ask` is the question and `first` the one about the older value. A question comes with the start of its
# answer, which only a local model is given.
changes:
  - "Update: {say} now."

topics:
  - name: city
    say: "{key} lives in {value}."
    same: "{key} lives in the same city as {other}."
    plain:
      ask: ["Where does {key} live?", "{key} lives in"]
      first: ["Where did {key} live at first?", "At first {key} lived in"]
    paraphrase:
      ask: ["Where is {key}'s home?", "{key}'s home is in"]
      first: ["Where was {key}'s first home?", "{key}'s first home was in"]
    values: Paris Tokyo Athens Rome Berlin Madrid Moscow Beijing Cairo Seoul Lisbon Warsaw Stockholm Dublin Toronto
      Sydney Boston Chicago Vienna Prague Denver Seattle Houston Miami
  - name: job
    say: "{key} works as a {value}."
    same: "{key} has the same job as {other}."
    plain:
      ask: ["What is {key}'s job?", "{key} works as a"]
      first: ["What was {key}'s job at first?", "At first {key} worked as a"]
    paraphrase:
      ask: ["What is {key}'s profession?", "By profession {key} is a"]
      first: ["What was {key}'s first profession?", "At first {key} was a"]
    values: nurse teacher farmer pilot judge lawyer chemist banker dentist chef doctor writer painter soldier
      carpenter mechanic journalist librarian
  - name: instrument
    say: "{key} plays the {value}."
    same: "{key} plays the same instrument as {other}."
    plain:
      ask: ["Which instrument does {key} play?", "{key} plays the"]
      first: ["Which instrument did {key} play at first?", "At first {key} played the"]
    paraphrase:
      ask: ["What does {key} make music on?", "{key} makes music on the"]
      first: ["What did {key} make music on at first?", "At first it was the"]
    values: piano violin guitar flute trumpet drums organ harp cello clarinet bass horn
  - name: pet
    say: "{key} has a pet {value}."
    same: "{key} has the same kind of pet as {other}."
    plain:
      ask: ["What pet does {key} have?", "{key} has a pet"]
      first: ["What pet did {key} have at first?", "At first {key} had a pet"]
    paraphrase:
      ask: ["Which animal does {key} keep?", "{key} keeps a"]
      first: ["Which animal did {key} keep at first?", "At first {key} kept a"]
    values: dog cat rabbit parrot turtle snake lizard frog goat horse duck pig mouse spider

month:
  - name: month
    say: I visited {key} today.
    plain: {ask: ["In which month did I visit {key}?", "You visited {key} in the month of"]}
    paraphrase: {ask: ["In which month did I go to see {key}?", "You saw {key} in the month of"]}
order:
  - name: order
    say: I met {key} today.
    plain: {ask: ["Who did I meet first, {key} or {other}?", "First you met"]}
    paraphrase: {ask: ["Who did I get to know first, {key} or {other}?", "The first was"]}
