# No benchmark uses these wordings, keys or values. Every fifth statement, key and value is held out.
statements:
  - ["The locker of {key} has the label {value}.", "Which label is on the locker of {key}?"]
  - ["{key}'s nickname is {value}.", "What is {key}'s nickname?"]
  - ["The parcel for {key} contains a {value}.", "What is in the parcel for {key}?"]
  - ["{key} collects things made of {value}.", "What does {key} collect?"]
  - ["The lucky number of {key} is {number}.", "What is the lucky number of {key}?"]
  - ["{key} was born in {place}.", "Where was {key} born?"]
  - ["{key}'s desk is in room {number}.", "Where is {key}'s desk?"]
  - ["The team of {key} is called {value}.", "What is the team of {key} called?"]
  - ["{key} is allergic to {value}.", "What is {key} allergic to?"]
  - ["{key}'s favourite thing is {value}.", "What is {key}'s favourite thing?"]
  - ["The ferry for {key} leaves at {number}.", "When does the ferry for {key} leave?"]
  - ["{key} borrowed a {value} last week.", "What did {key} borrow?"]
  - ["Remember that {key} prefers {value}.", "What does {key} prefer?"]
  - ["{key} studied in {place}.", "Where did {key} study?"]
  - ["The mascot chosen by {key} is {value}.", "Which mascot did {key} choose?"]
  - ["{key} owes me {number} euros.", "How much does {key} owe me?"]
  - ["Note: {key} keeps the spare key under the {value}.", "Where does {key} keep the spare key?"]
  - ["{key}'s login hint is {value}.", "What is {key}'s login hint?"]
  - ["The invoice from {key} should go to {place}.", "Where should the invoice from {key} go?"]
  - ["{key} drives a {value} van.", "Which van does {key} drive?"]
  - ["The answer to {key}'s riddle is {value}.", "What is the answer to {key}'s riddle?"]
  - ["{key} no longer wants the {value}.", "What does {key} no longer want?"]
  - ["Correction: {key} sits at table {number}.", "At which table does {key} sit?"]
  - ["{key} will retire to {place} next year.", "Where will {key} retire?"]
  - ["The call sign for {key} is {value}.", "What is the call sign for {key}?"]
  - ["I promised {key} a {value}.", "What did I promise {key}?"]
  - ["{key} is {number} years old.", "How old is {key}?"]
  - ["My cousin {key} runs a shop in {place}.", "Where is my cousin {key}'s shop?"]
  - ["{key}'s project has been renamed {value}.", "What is {key}'s project called?"]
  - ["The gift that {key} asked for is a {value}.", "Which gift did {key} ask for?"]
  - ["From today, {key} reports to the office in {place}.", "To which office does {key} report?"]
  - ["{key} signs letters as {value}.", "How does {key} sign letters?"]
  - ["The PIN for {key}'s door is {number}.", "What is the PIN for {key}'s door?"]
  - ["{key} sold the {value} yesterday.", "What did {key} sell?"]
  - ["{key}'s seat is number {number}.", "Which seat is {key}'s?"]
  - ["We agreed that {key} brings the {value}.", "What does {key} bring?"]
  - ["The tag on {key}'s suitcase reads {value}.", "What does the tag on {key}'s suitcase read?"]
  - ["{key} teaches in {place} on Mondays.", "Where does {key} teach?"]
  - ["Never offer {key} any {value}.", "What must {key} never be offered?"]
  - ["The keyword assigned to {key} is {value}.", "Which keyword is assigned to {key}?"]
  - ["{key} ordered {number} copies.", "How many copies did {key} order?"]
  - ["It turns out that {key} grew up in {place}.", "Where did {key} grow up?"]
  - ["{key}'s alias was {value}.", "What was {key}'s alias?"]
  - ["The symbol for {key} is the {value}.", "What is the symbol for {key}?"]
  - ["{key} is saving up for a {value}.", "What is {key} saving up for?"]
# These are asked about only soon after, which gives the forget gate something to learn.
fleeting:
  - ["{key} is holding the {value} for a second.", "What is {key} holding?"]
  - ["Just this minute {key} is on line {number}.", "On which line is {key}?"]
  - ["{key} is briefly out, fetching a {value}.", "What is {key} fetching?"]
  - ["For the moment {key} is waiting by the {value}.", "Where is {key} waiting?"]
  - ["{key} is using the {value} for a minute.", "What is {key} using?"]

keys: >-
  Abel Agnes Alfred Anton Basil Bertha Blake Bridget Caleb Cecil Clara Colin Daphne Delia Dennis Doris Edgar
  Edith Elias Ethel Fergus Flora Gerald Gladys Gordon Harriet Hector Howard Isaac Ivy Jasper Joyce Judith
  Keith Laurel Lionel Mabel Marvin Mildred Nigel Norma Osric Percy Phoebe Ralph Rufus Ruth Silas Stella
  Tobias Trudy Vernon Wilbur Winifred Akua Bao Chinua Dilnoza Eshe Femi Gulsen Haruto Ikram Jiro Kwame
  Lakshmi Minho Nkechi Ozan Parisa Qasim Ranjit Sakura Thabo Ulla Vesna Wei Xiomara Yosef Zuri Anouk Bogdan
values: >-
  abacus accordion topaz anvil apron armchair avocado bagel banjo basil beacon biscuit blender bonnet broom
  buckle buffalo cabinet caramel cashew chutney chisel cinnamon cobalt compass cradle cricket cushion dagger
  dahlia denim easel emerald ferret fiddle flannel funnel gazelle goblet granola hammock harness hazel hedgehog
  heron indigo jasmine kayak kiwi koala lasso lavender lentil lute llama locket magpie mallet marmalade
  mitten muffin napkin nutmeg oatmeal obsidian otter pancake papaya pebble pelican pickle pretzel quilt
  raccoon radish raisin saffron sapphire satchel scooter sesame shovel sleigh sofa stapler sundial teapot
  thimble thistle toffee trellis tuba tweed vase waffle walrus wrench zipper
places: >-
  Aberdeen Accra Antwerp Bergen Bilbao Bologna Brisbane Calgary Cardiff Dakar Dresden Geneva Ghent Hanoi
  Havana Krakow Kyoto Lagos Lima Lyon Malaga Nairobi Naples Osaka Porto Quito Riga Tallinn Tucson Utrecht

# Each is said with one of the subjects, and needs no remembering.
remarks:
  - Could you explain {subject} in simple terms?
  - People often underestimate {subject}.
  - I have been wondering about {subject} lately.
  - That is a fair question.
  - Thanks, that helps a lot.
  - There are many ways to approach {subject}.
  - Sure, happy to help.
  - What should a newcomer know about {subject}?
  - Opinions on {subject} differ quite a bit.
  - Okay, understood.
  - Honestly, {subject} can be confusing.
  - Let me know if you want more detail.
  - Give me a short overview of {subject}.
  - It depends on what you hope to achieve.
  - Where does {subject} come from?
  - Sounds good to me.
  - The main idea behind {subject} is fairly simple.
  - Hello again!
  - I will keep that in mind.
  - A library is a good place to look into {subject}.
subjects: >-
  inflation composting jazz tides insurance democracy fermentation gravity mortgages opera erosion logic
  nutrition grammar electricity architecture migration negotiation sleep statistics

# The frozen model continues these, which gives prose of many kinds with no download.
openings:
  - It was late in the autumn when Mr. Ashcombe returned to the parish, and
  - '"I am sure I do not know what you mean," said Miss Thorne. "'
  - The widow had two daughters, of whom the elder, Charlotte,
  - Captain Reeve looked at his brother for a long moment, and said, "
  - She had never thought of marriage as anything but
  - The rain had not stopped for three days, and Tom
  - Lady Fairleigh received the letter at breakfast. She
  - He walked home slowly, thinking of what the doctor had
  - '"Come in," said the old man. "You must be'
  - Nobody in the village could remember when
  - The city council voted on Tuesday to
  - In the sixteenth century, trade along the coast
  - Photosynthesis is the process by which
  - The results of the experiment suggest that
  - To configure the server, first
  - The function returns a new list, unless
  - A variable that is declared inside a block
  - If the file cannot be opened, the program
  - This agreement is governed by
  - Preheat the oven, then
  - The proof follows from the fact that
  - Dear colleagues, I am writing to
  - The film tells the story of
  - Economists have long argued that
