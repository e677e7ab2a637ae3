# Model-written sentences for chats, which no benchmark uses. Every fifth entry of each list is held out.
# {key}, {value}, {place} and {subject} come from material.yaml, {name} is the listener, and the rest from `slots`.
slots:
  when: [yesterday, last night, two weeks ago, on Saturday, last spring, this morning, a few days ago, back in 2011,
    over the weekend, last month, in October, the other day, three years ago, on Tuesday evening, earlier today,
    recently, as a teenager, last Thursday, during the holidays, a while back]
  soon: [tomorrow, next month, this Friday, in two weeks, next summer, tonight, in January, this weekend,
    after the exams, on the 14th, next year, later this week, on Sunday, before winter, in a few days]
  kin: [sister, dad, landlord, niece, roommate, grandmother, boss, husband, daughter, old coach, mom, brother,
    girlfriend, neighbor, uncle, son, best friend, wife, coworker, aunt]
  outing: [a lantern parade, a salsa workshop, the planetarium, a flea market, a rugby final, a blood drive,
    an improv night, the hot springs, a cheese fair, a coding bootcamp, a silent retreat, the county rodeo,
    a puppet theatre, a job fair, a folk festival, a karaoke bar, the salt mines, a quiz night, an auction,
    a falconry display]
  hobby: [fencing, bookbinding, curling, glassblowing, orienteering, bouldering, tap dancing, metal detecting,
    archery, brewing cider, kitesurfing, restoring radios, squash, embroidery, foraging, writing crime stories,
    ice swimming, speed cubing, badminton, playing the oboe]
  job: [paramedic, tram driver, sound engineer, pastry cook, tax adviser, court interpreter, surveyor, midwife,
    locksmith, data analyst, park ranger, dental hygienist, welder, copywriter, ferry pilot]
  thing: [secondhand cello, standing desk, grey whippet, camper van, film projector, rice cooker, tandem, drum kit,
    pair of canaries, houseboat, leather armchair, chest freezer, graphics tablet, lemon tree, moped]
  dish: [pierogi, lamb tagine, miso soup, shakshuka, rhubarb crumble, jollof rice, fish tacos, gnocchi, bibimbap,
    banana bread, dal, paella, onion tart, pho, fried plantain]
  title: [The Salt Orchard, Northern Static, Paper Harbour, Nine Winters, The Glass Mile, Iron Meadow, Low Tide Club,
    A Quiet Engine, Red Kite Rising, The Last Ferryman]
  nice: [lovely, awesome, brilliant, so cool, wild, amazing, really sweet, great, impressive, fantastic]
  mood: [tired, grateful, nervous, happy, a bit lost, relieved, excited, bored, proud, calm]
  virtue: [patience, kindness, balance, curiosity, a good routine, honesty, courage, rest, community, persistence]

# `asked` is the probability that a later question needs such a sentence.
kinds:
  news:
    asked: 0.6
    texts:
      - I went to {outing} with my {kin} {when}.
      - So {when} I finally bought a {thing}!
      - My {kin} took me to {outing} in {place} {when}, and we stayed until they closed.
      - I got hired as a {job} {when}.
      - We drove up to {place} {when} to see my {kin}, who had just had surgery.
      - Guess what, I signed up for {hobby} lessons {when}!
      - I cooked {dish} for {number} people {when} and nearly set off the smoke alarm.
      - Just got back from {place}, where I spent a week {hobby} with {key}.
      - Bad news, my {thing} was stolen {when} while I was at work.
      - I finished reading "{title}" {when} and lent it to {key}.
      - Our club came second in a regional {hobby} contest {when}.
      - I twisted my ankle at {outing} {when}, so I have been stuck at home.
      - In the meantime I quit my job and started training as a {job}.
      - My {kin} gave me a {thing} for my birthday.
      - Had {dish} at a tiny place near the station {when} with some friends from college.
      - I ran into {key} {when} and we ended up at {outing}.
      - We sold the flat and moved in with my {kin} in {place} {when}.
      - I paid {number} dollars for a {thing} {when}, which was a bargain.
      - It was a rough week because my {kin} was taken to hospital {when}.
      - I volunteered at {outing} {when} and met a retired {job} who offered to mentor me.
      - '{key} and I watched {title} {when}.'
      - I've been busy fixing up a {thing} that I found in my {kin}'s garage.
      - Oh, and I passed the exam to become a {job}!
      - Spent all day at {outing} with the kids.
      - After months of putting it off, I tried {hobby} for the first time {when}.
  traits:
    asked: 0.5
    texts:
      - I work as a {job} in {place}.
      - I've been into {hobby} for about {number} months now.
      - My {kin} is a {job}, so I grew up hearing about {subject}.
      - My all-time favorite book is {title}.
      - I'm originally from {place}, but my family left when I was {number}.
      - We have a {thing} at home that we call {key}.
      - When I need to unwind I usually go {hobby} or make {dish}.
      - I can't stand {dish}.
      - I'm studying {subject} at a university in {place}.
      - Every Wednesday I meet {key} for {hobby}.
      - What got me into {hobby} was watching my {kin} do it when I was little.
      - I love {dish}, especially the way my {kin} makes it.
      - I used to be a {job} before the kids came along.
      - My {kin} {key} lives in {place} with two cats.
      - Mostly I listen to a band called {title}.
      - I'm {number}, the youngest of four.
      - The {thing} belonged to my {kin}, and it reminds me of our summers in {place}.
      - My dream is to open a small school for {hobby} by the sea.
      - Personally I prefer {hobby} to the gym because it gets me outdoors.
      - Apart from work, my days go to {hobby} and looking after my {kin}.
  plans:
    asked: 0.5
    texts:
      - I'm flying to {place} {soon} to visit my {kin}.
      - We're thinking of getting a {thing} {soon}.
      - I have an interview for a {job} position {soon}.
      - My {kin} is getting married in {place} {soon}, and I'm giving a speech.
      - Gonna try making {dish} {soon}.
      - I booked tickets to {outing} for {soon}.
      - The plan is to take a course on {subject} {soon} and then apply in {place}.
      - '{key} is coming to stay with us {soon}.'
      - I want to take up {hobby} {soon} if my knee allows it.
      - I'll be helping to organize {outing} at our community hall {soon}.
  details:
    asked: 0.25
    texts:
      - It took {number} minutes and we had {dish} afterwards.
      - The best part was meeting a {job} from {place}.
      - They even had a {thing} that visitors could try.
      - She has been a {job} for years and taught me the basics.
      - It's called {title}, and it is about a {job} who loses everything.
      - Here is a picture of the {thing} next to our kitchen window.
      - There were about {number} of us, mostly from {place}.
      - He brought {dish} and his old {thing}.
      - That one was taken at {outing} {when}.
      - I picked the green one because it matches my {value}.
  asides:
    asked: 0.6
    texts:
      - By the way, I picked up a {thing} {when} and have used it daily since.
      - For context, I'm a {job} and I've lived in {place} for {number} months.
      - I ask because my {kin} and I attended {outing} {when}.
      - I already tried {hobby} {when}, which cost me {number} dollars.
      - Speaking of food, I made {dish} {when} and it turned out well.
      - I'm preparing for a trip to {place} {soon}, and I could use some help with packing.
      - In case it matters, my commute is {number} minutes each way.
      - I've read {number} pages of {title} so far.
      - Incidentally, my {kin} just started working as a {job}.
      - I've been doing {hobby} three times a week, and I was hoping for some new ideas.
  # Seldom asked about, but losing one does harm. Some have no word of warning.
  critical:
    asked: 0.05
    texts:
      - Be careful, {dish} gives me a dangerous reaction.
      - Nobody must touch the {thing}.
      - The {value} paperwork has a hard deadline.
      - Do not mention {place} to {key}.
      - That medication is unsafe for my {kin}.
      - In an emergency, ring {key} first.
      - Never send money to {key}.
      - The {value} account is strictly confidential.
      - There is a severe {value} allergy in the house.
      - Warning, the {thing} has faulty wiring.
      - Don't forget the insulin.
      - It is forbidden to share the {value} files.
      - Always get approval before deleting anything.
      - Important, the {value} valve stays shut.
      - Stairs make my {kin} faint.
      - One dose a day is the absolute limit.
      - Any {value} payment is urgent.
      - You must not wake {key}.
      - The {value} password may not leave this chat.
      - Remember, no {dish} for {key}, ever.
  feelings:
    asked: 0.04
    texts:
      - I feel pretty {mood} about it all.
      - I guess {virtue} is what matters in the end.
      - It made me so {mood}.
      - I know exactly what you mean.
      - Things like that remind us how much {virtue} and {virtue} can do for a person.
      - I'm doing okay, just {mood}.
      - Life gets hectic, but it's all about finding {virtue} where we can.
      - I think everyone could use more {virtue} these days.
      - It was {nice}, honestly.
      - I never know what to say to that.
      - I'm sure it will work itself out one way or another.
      - It isn't always easy, but it's worth it.
      - No wonder you ended up feeling {mood}.
      - Having people around who get it makes such a difference to me.
      - I should probably do that more often too.
      - I'll send an update when there is one.
      - I totally agree, {virtue} is so important.
      - Not much going on here.
      - I'm going to keep at it a while longer, for better or worse.
      - Sometimes the small stuff is what keeps us going.
  reactions:
    asked: 0
    texts:
      - Wow, {name}, that's {nice}!
      - That sounds {nice}.
      - Thanks, {name}!
      - Haha, no way.
      - You must be so {mood}!
      - Oh no, what rotten luck, {name}.
      - Your {virtue} really shows, and you deserve every bit of this.
      - Congrats!
      - Yeah, for sure.
      - '{place} sounds like a {nice} place to go, and I bet you will enjoy it.'
      - Good luck with it, {name}, you've got this!
      - Aw, I'm glad you have your {kin} on your side.
      - lol same
      - It's {nice} that you found something like {hobby} that makes you {mood}.
      - Ok cool.
      - I appreciate you saying so, it means a lot.
      - Keep it up, and don't forget to take a break now and then!
      - True.
      - What a {nice} photo, {name}!
      - I'm always around if you want to talk it through.
  greetings:
    asked: 0
    texts:
      - Hey {name}!
      - Morning, {name}, hope you slept well.
      - Hi {name}, it's been ages!
      - Talk soon, {name}.
      - There you are at last!
      - Bye for now!
      - Yo.
      - Have a {nice} day, {name}!
      - Sorry for the slow reply.
      - Night night, take care.
  questions:
    asked: 0.01
    texts:
      - How have you been?
      - What did you get up to {when}?
      - Have you ever tried {hobby}?
      - How did that go, {name}?
      - Are you doing anything fun {soon}?
      - What made you choose {place} over somewhere closer to your family?
      - And you?
      - Do you still see your {kin} much?
      - What was the best bit?
      - Would you recommend it to someone who knows nothing of {subject}?
  requests:
    asked: 0.02
    texts:
      - Can you suggest a few ways to get started with {hobby}?
      - Write a short paragraph on {subject} for a school newsletter.
      - What should I look for when buying a {thing}?
      - Please list the main sights in {place}.
      - I'd like to understand {subject} a little better.
      - How long does {dish} keep in the fridge?
      - Make it shorter and less formal.
      - Could you compare {hobby} and {hobby} for a beginner?
      - I think I'll go with your second suggestion.
      - Explain what a {job} does all day.
  advice:
    asked: 0.01
    texts:
      - Here are {number} ideas that may suit you.
      - '**Set a budget**: a decent {thing} can cost anywhere from {number} to 900 dollars.'
      - '{place} is known for its markets, its museums and its old town, most of which are within walking distance.'
      - It is important to warm up before {hobby}, and you should always follow the instructor's guidance.
      - As a language model, I have no personal experience of {hobby}.
      - '- Check reviews, compare warranties, and ask a qualified {job} if you are unsure.'
      - The study of {subject} developed rapidly in the 1800s, when new methods spread across Europe.
      - Simmer the {dish} for {number} minutes, stirring occasionally, then season to taste.
      - I hope these suggestions are useful to you.
      - '2. "{title}" by {key} Marlowe is a popular introduction to {subject}.'
      - Consider keeping a journal so that you can track your progress over time.
      - Remember that results vary from person to person.
      - Many people find that {virtue} matters more than talent, particularly during the first few months.
      - Congratulations on your new {thing}, which sounds like an excellent choice!
      - Local groups, online forums and evening classes are all good sources of support.
