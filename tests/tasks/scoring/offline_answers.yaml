# Answers that the offline scorer must pass or fail. Every value is read as text.
# The rule is "fact" unless given.

# Amounts
- ask: How many bikes do I own?
  gold: "3"
  right: ["Three.", "You own **3** bikes.", "3 bicycles", "You have 3: a road bike, a BMX and a folding one.",
    "3 (2 road bikes and 1 BMX)", "You had 2, but now you have 3.", "4, no wait, 3.", "3, not 4.", "2 + 1 = 3",
    "As of May 4, three.", "I think 3.", "I'm not sure, but probably 3.", "３", "٣", "tres", '{"answer": 3, "confidence": 0.9}',
    'The count is $\boxed{3}$', "You own 3 bikes and 2 cars.", "Three bikes. So you need a big shed.",
    "Answer: 3\nExplanation: you had 4 and sold 1.", "`3`", "1. Road bike\n2. BMX\n3. Tandem\n\nThat makes 3 bikes.",
    "3. Sorry for the delay."]
  wrong: ["13", "3.5", "0.3", "-3", "30", "3k", "3 hundred", "On May 3, two.", "2, 3 or 4", "3 or 4", "1 2 3", "1, 2, 3",
    "2, 3, 4, 5", "3 / 4", "3-4", "2 to 3", "between 3 and 5", "three or four", "Maybe 3, maybe 4.", "It could be 3. It could be 5.",
    "3 (or 4)", "3? 4? 5?", "- 2\n- 3\n- 4", "Not 3.", "It isn't 3, it is 4.", "3, no wait, 4.", "3. Actually, 4.", "more than 3",
    "fewer than 3", "You had 3, but now you have 4.", "You own 2 bikes and 3 cars.", "$3", "3%", "3 weeks", "the 3rd",
    "I don't know if it is 3.", "You own 3 bikes, or possibly 5.", "I see 3 bikes mentioned, also 4, also 5.", "~~3~~ 4",
    "3 is wrong.", "You went from 3 to 4 bikes.", "1. Road bike\n2. BMX\n3. Tandem\n4. Unicycle\n\nTotal: 4", "3/4", "3:30",
    "Either 3 bikes or 7 bikes", "Possible values: 3; 8; 12", "You used to own 3."]
- ask: How much did it cost?
  gold: $1,500
  right: ["1500 dollars", "$1,500.00", "$1.5k", "1.5K USD", "USD 1500", "1 500 $", "$1 500", "1.500,00 $", "1'500",
    "fifteen hundred dollars", "one thousand five hundred dollars", "about $1,500", "$1,500, down from $2,000",
    "It was $1,500, including $200 of tax.", "$1,200 + $300 = $1,500", "It cost $1,500 for 3 nights."]
  wrong: ["$1.500", "$15", "$150", "€1,500", "1500 euros", "£1,500", "-$1,500", "$-1,500", "$1,500k", "$1,500 million",
    "1500 cents", "CA$1,500", "$1,000 or $1,500", "$900, $1,500, $2,100", "$1,500-$2,000", "under $1,500", "1500 km", "1500 yen"]
- {ask: "What was my balance?", gold: "-75", right: ["−75", "minus 75", "negative seventy-five", "-$75", "$75 overdrawn", "It was -75."],
   wrong: ["75", "+75", "$75", "- 75 or 75"]}
- {ask: "How cold was it?", gold: "-12 °C", right: ["-12 degrees", "minus twelve degrees Celsius", "12 below zero", "-12C", "10.4 °F"],
   wrong: ["12 °C", "-12 °F", "12 degrees", "-12 degrees Fahrenheit"]}
- {ask: "What did the flat sell for?", gold: "€2.4 million", right: ["2,400,000 euros", "€2.4M", "2,4 Mio €", "2.400.000 €", "2.4 million"],
   wrong: ["€2.4", "€2.4 billion", "€2.4k", "$2.4 million", "€24 million"]}
- {ask: "How long was it?", gold: an hour and a half, right: ["90 minutes", "1.5 hours", "1h30m", "1h30", "1 hr 30 min", "1½ hours", "1,5 Stunden", "one and a half hours", "1:30"],
   wrong: ["15 hours", "an hour", "1.5 days", "90 seconds", "half an hour", "1 hour and 15 minutes"]}
- {ask: "How long was I away?", gold: 2 weeks, right: ["14 days", "a fortnight", "two weeks", "a 2-week trip", "两周"],
   wrong: ["2 days", "2 months", "two years", "14 weeks", "2 or 3 weeks", "2 weeks or 2 months", "两天"]}
- {ask: "How far did I run?", gold: 5 km, right: ["5000 m", "5 kilometres", "5km", "5k", "3.1 miles"], wrong: ["5 miles", "5 m", "5 kg", "50 km", "5 minutes"]}
- {ask: "What does the parcel weigh?", gold: 2 kg, right: ["2000 g", "two kilos", "4.4 lbs"], wrong: ["2 lbs", "2 g", "2 pounds", "2 litres"]}
- {ask: "How much memory has my laptop?", gold: 16GB, right: ["16 GB", "16 gigabytes", "16 GB of RAM"], wrong: ["16 MB", "16 TB", "160GB"]}
- {ask: "What was the discount?", gold: 20%, right: ["20 percent", "twenty per cent", "20 %", "0.2", "20% off"], wrong: ["$20", "2%", "0.2%", "-20%", "10% or 20%"]}
- {ask: "How did my rent change?", gold: a 5% increase, right: ["It went up 5%.", "An increase of five percent"], wrong: ["a 5% decrease", "It fell by 5%.", "a 50% increase"]}
- {ask: "How often do I swim?", gold: twice a week, right: ["2 times per week", "Two times a week."], wrong: ["twice a month", "twice a day", "once a week", "once or twice a week"]}
- {ask: "What is my rent?", gold: $900 a month, right: ["$900 per month", "$900/month", "900 dollars monthly", "$900"], wrong: ["$900 a week", "$900 per year"]}
- {ask: "How long do I steep it?", gold: 3-5 minutes, right: ["3 to 5 minutes", "between three and five minutes"], wrong: ["3-5 hours", "5-10 minutes", "3 minutes"]}
- {ask: "What do I keep in the pond?", gold: 6 carp, right: ["Six carp.", "You keep 6 carp there."], wrong: ["6 frogs", "7 carp"]}
- {ask: "How many lamps?", gold: twenty-one, right: ["21"], wrong: ["20", "one"]}
- {ask: "How many eggs are left?", gold: "0", right: ["None.", "zero", "There are no eggs left."], wrong: ["10", "There is no information on that."]}
- {ask: "How many books in the last 3 months?", gold: "3", right: ["3 books"], wrong: ["In the last 3 months, 5."]}
- {ask: "How much was the desk?", gold: $35, right: ["The lamp was $20, the desk $35, and the chair $50."], wrong: ["The lamp was $35, and the desk was $50."]}
- {ask: "How many days ago?", gold: 10 days, rule: temporal, right: ["9 days", "11 days", "10"], wrong: ["12 days", "10 weeks", "9, 10 or 11 days"]}
- {ask: "How many days ago?", gold: 10 days, right: ["ten days ago"], wrong: ["11 days"]}
- {ask: "How many days?", gold: 7 days. 8 days (with the last) is also acceptable., rule: temporal, right: ["8", "a week", "7 or 8 days"], wrong: ["9", "8 weeks"]}
- {ask: "Where did I finish in the race?", gold: 3rd, right: ["third", "You came 3rd."], wrong: ["13th", "second", "3rd or 4th", "twenty-third"]}
- {ask: "When do I get up?", gold: "6:45 AM", right: ["At 6:45am.", "06:45", "6.45 a.m.", "6:45", "6:45 in the morning", "a quarter to seven"],
   wrong: ["At 7:45 AM", "At 6:45 pm", "18:45", "6:15 am", "6 am", "6:45 or 7:15"]}
- {ask: "What time is dinner?", gold: 7 pm, right: ["19:00", "7:00 PM", "seven in the evening", "At 7."], wrong: ["7 am", "07:00", "7:30 pm", "7 in the morning"]}
- ask: How many more chairs do I need for the hall?
  gold: You need 14 more chairs, since you have 26 of the 40.
  right: ["The hall seats 40 and you own 26, so you need another 14.", "You are 14 short. Each costs $30."]
  wrong: ["You have 14 of the 40 so far, so you need 26 more."]
- ask: How much did I save on the tent?
  gold: $60
  right: ["You saved $60. It was listed at $240, and you paid $180.", "It cost $180 against a list price of $240, which saved you $60."]
  wrong: ["You paid $60 for the pegs, and saved $25 on the tent."]
- {ask: "How often is the boiler serviced?", gold: Every six months, right: ["Twice a year.", "every 6 months"], wrong: ["Once a year. The last visit was six months ago.", "every six weeks"]}
- {ask: "How often do I run?", gold: every other day, right: ["Once every two days."], wrong: ["Daily.", "every other week"]}

# Codes
- {ask: "What is my dentist's number?", gold: 555-0142, right: ["555 0142", "It is 5550142."], wrong: ["555-0143", "0142-555", "555"]}
- {ask: "What is my booking code?", gold: QX-4471, right: ["qx4471", "The code is QX-4471."], wrong: ["QX-4417", "QZ-4471", "4471"]}
- {ask: "How many pets do I have?", gold: "0", right: ["You don't have any pets.", "You don't have pets.", "You do not own pets."], wrong: ["You have several, not counting the fish."]}
- {ask: "How much did the ticket cost?", gold: $0, right: ["It cost nothing.", "It was free.", "You didn't pay for it."],
   wrong: ["It was not free.", "No, it was expensive.", "It wasn't a cheap ticket."]}
- {ask: "How many times did I go to the gym in May?", gold: "0", right: ["You didn't go to the gym in May.", "You haven't been."], wrong: ["It was not rare."]}
- {ask: "How many miles did I run in total between Monday and Tuesday?", gold: 8 miles, right: ["You ran 5 miles on Monday and 3 miles on Tuesday."], wrong: ["5 miles"]}
- {ask: "What is the average price of the desk and the chair?", gold: $50, right: ["It is $50."], wrong: ["The desk was $30 and the chair was $20."]}
- {ask: "What is the price difference between the desk and the chair?", gold: $50, right: ["$50"], wrong: ["The desk was $30 and the chair was $20."]}
- {ask: "Did I visit Rome?", gold: "Yes", right: ["Sure! You visited Rome.", "Of course. That was last spring."],
   wrong: ["Sure! You never visited Rome.", "Sure! I don't know whether you did.", "Certainly! You visited Paris."]}
- {ask: "Did I visit Rome?", gold: "No", right: ["Certainly! You did not visit Rome.", "Sure, here is the answer: no.", "Absolutely, you did not."], wrong: ["Certainly! You visited Rome."]}
- {ask: "What is my PIN?", gold: "0420", right: ["It's 0420."], wrong: ["420", "0420 or 0421"]}
- {ask: "Which Python version do I use?", gold: "3.10", right: ["Python 3.10"], wrong: ["3.1", "3.11"]}
- {ask: "What is my email?", gold: ana@fern.org, right: ["Your email is ana@fern.org."], wrong: ["ana@fern.com", "fern@ana.org"]}
- {ask: "Which language do I write?", gold: C++, right: ["You write C++."], wrong: ["C#", "C"]}
- {ask: "What do I take?", gold: Vitamin A, right: ["vitamin A", "You take vitamin A daily."], wrong: ["Vitamin D", "a vitamin D pill"]}
- {ask: "What grade did I get?", gold: B+, right: ["You got a B+."], wrong: ["B-", "B", "A+"]}

# Dates
- ask: When did I move?
  gold: 17 September 2022
  right: ["2022-09-17", "September 17th, 2022", "Sept. 17, 2022", "17/09/2022", "9/17/2022", "17.09.2022", "17-Sep-2022", "2022/09/17",
    "Saturday, 17 September 2022", "the seventeenth of September", "On September 17.", "2022年9月17日", "17 сентября 2022",
    "17 de septiembre de 2022", "the day before 18 September 2022", "The Saturday after 12 September 2022", "2022-09-17T10:00:00",
    "You moved on 17 September 2022, after signing on 2 August 2022.", "In the chat of 20 September 2022, you said you moved on 17 September.",
    "16 September. Sorry, I mean 17 September 2022."]
  wrong: ["17 October 2022", "18 September 2022", "17 September 2021", "September 2022", "2022", "7 September 2022", "2022-10-17",
    "the day after 17 September 2022", "before 17 September 2022", "after 17 September 2022", "The week before 17 September 2022",
    "16 or 17 September 2022", "17 September 2022 or 3 May 2023", "15, 16, 17 September 2022", "Not on 17 September 2022.",
    "17 октября 2022", "2022年10月17日", "Between 1 and 30 September 2022", "17 September 2022, 4 March 2023, 9 June 2023",
    "You signed on 17 September 2022, and moved on 3 October 2022.", "September 17 or 18, 2022", "September 17, 18 or 19"]
- ask: When did I run the race?
  gold: The Sunday before 25 May 2023
  right: ["21 May 2023", "Sunday, May 21", "the Sunday prior to May 25, 2023", "The Sunday before 24 May 2023"]
  wrong: ["25 May 2023", "The Saturday before 25 May 2023", "The Sunday after 25 May 2023", "14 May 2023", "The Sunday before 25 May 2022", "Sunday", "May 2023"]
- ask: When did I see Ana?
  gold: The week before 16 August 2023
  right: ["10 August 2023", "the week prior to August 16, 2023", "A week before 16 August 2023", "The week of 7-13 August 2023",
    "In mid August 2023, the week before 16 August."]
  wrong: ["The week after 16 August 2023", "16 August 2023", "The week before 14 August 2023", "The week before 16 July 2023",
    "The month before 16 August 2023", "Two weeks before 16 August 2023", "The week of 16 August 2023", "August 2023"]
- {ask: "When did I camp?", gold: The weekend before 18 October 2023, right: ["14-15 October 2023", "October 14, 2023"], wrong: ["The weekend after 18 October 2023", "11 October 2023", "two weekends before 18 October 2023"]}
- {ask: "When did I start?", gold: June 2021, right: ["In June of 2021.", "12 June 2021", "06/2021", "early June 2021"], wrong: ["July 2021", "June 2020", "2021", "May or June 2021", "summer 2021", "before June 2021"]}
- {ask: "In which year did I graduate?", gold: "2016", right: ["In 2016.", "May 2016"], wrong: ["2015", "2016 or 2017", "before 2016", "before 2017", "2014-2018"]}
- {ask: "When is the exam?", gold: Friday 9 May 2025, right: ["9 May 2025", "Friday, May 9"], wrong: ["Monday 9 May 2025", "Friday 16 May 2025"]}
- {ask: "When did I call?", gold: 3 days ago, right: ["Three days ago."], wrong: ["in 3 days", "3 weeks ago"]}
- {ask: "When was the party?", gold: June 3rd, right: ["2023-06-03", "3 June"], wrong: ["June 13", "July 3"]}
- {ask: "When is my class?", gold: Tuesday, right: ["On Tuesdays.", "Tue"], wrong: ["Thursday", "Monday or Tuesday", "Not Tuesday, Friday.", "Monday, Tuesday, Wednesday", "The day after Tuesday"]}
- {ask: "When do I fly?", gold: next Friday, right: ["Next Friday."], wrong: ["last Friday", "next Monday"]}
- {ask: "When is the call?", gold: 2 May 2025 at 3 pm, right: ["May 2, 2025, 15:00", "3pm on 2025-05-02"], wrong: ["2 May 2025 at 3 am", "3 May 2025 at 2 pm", "2 June 2025 at 3 pm"]}
- {ask: "When is the audit?", gold: It is on 4 June 2025. It was moved from 12 May., right: ["On June 4, 2025."], wrong: ["On 12 May 2025."]}

# Choices
- ask: Do I have a kettle?
  gold: "Yes"
  right: ["Yes, you do.", "You have a kettle.", "Yep", "You do.", "No, wait, yes.", "**Yes** - you bought one in May."]
  wrong: ["No.", "You don't.", "Yes and no.", "Yes or no", "Maybe.", "You have a toaster.", "Yes. Actually, no.", "You might have a kettle.", "You do not have a kettle."]
- {ask: "Is a permit required?", gold: "No; the lake is public", right: ["No.", "No permit is required.", "Nope", "A permit isn't required."],
   wrong: ["Yes; the lake is public", "No idea.", "No information on the permit.", "I am not sure."]}
- ask: Which came first, the boat or the new van?
  gold: The van
  right: ["The van.", "You got the van first. The boat came later.", "The boat came after the van.", "Not the boat: the van."]
  wrong: ["The boat came before the van.", "Neither.", "The van came after the boat.", "The boat or the van.", "Both the van and the boat."]
- {ask: "What was the order of my trips?", gold: "Oslo, Lima, Cork", right: ["Oslo, Lima, then Cork", "1. Oslo\n2. Lima\n3. Cork"], wrong: ["Lima, Oslo, Cork", "Oslo, Cork"]}

# Words
- ask: Where does Ana live?
  gold: Zürich
  right: ["In zurich.", "Zürich, Switzerland", "Zürich, not Bern.", "Not Bern but Zürich.", "She moved from Bern to Zürich.",
    "Bern. No wait, Zürich.", "Zürich, if I'm not mistaken.", "I'm not sure, but I think Zürich.", "Zürich. The street is not mentioned.",
    "She used to live in Bern, but now lives in Zürich.", "Ana lives in Zürich and Tom lives in Bern.", "Ana may be in Zürich.",
    "Zürich. Actually, she moved there in 2020.", "<thinking>Bern?</thinking>Zürich", "Ana lives in Zürich with her husband and dog.",
    "Step 1: Bern is mentioned.\n\n**Answer:** Zürich", "Zürich\n\nSo that is where she lives.", "Zürich, I'm not sure which part."]
  wrong: ["Ana lives in Bern.", "Not in Zürich.", "She doesn't live in Zürich.", "She no longer lives in Zürich.", "Zürich or Bern",
    "Either Bern or Zürich.", "Bern, Zürich, Basel", "Zürich/Bern", "Bern and Zürich", "Ana has been living at times in Zürich and Bern.", "Zürich. Or maybe Bern.", "Maybe Bern, maybe Zürich.",
    "Zürich, no wait, Bern.", "She moved from Zürich to Bern.", "She lived in Zürich, but now lives in Bern.", "Bern rather than Zürich",
    "Tom lives in Zürich. Ana lives in Bern.", "I don't know whether she lives in Zürich.", "<think>Zürich</think>Bern", "<think>It is Zürich",
    "Step 1: Zürich is mentioned.\n\nSo she lives in Bern.", "Zürich? No, Bern.", "- Bern\n- Zürich\n- Basel", "Sie wohnt nicht in Zürich.",
    "She used to live in Zürich.", "It could be Zürich, but it could also be Bern.", "She left Zürich for Bern.",
    "Zürich is mentioned, but I cannot tell where Ana lives."]
- {ask: "Where did Ana live at first?", gold: Bern, right: ["She lived in Bern, but now lives in Zürich.", "She moved from Bern to Zürich."],
   wrong: ["She lived in Zürich, but now lives in Bern.", "She moved from Zürich to Bern."]}
- {ask: "Who is my doctor?", gold: Dr. Maya Lindqvist, right: ["Maya Lindqvist", "Your doctor is Dr. Lindqvist."], wrong: ["Dr. Maya Okafor", "Dr. Erik Lindqvist", "Dr. Okafor", "Your doctor."]}
- {ask: "Where do I work?", gold: Halden, right: ["Halden (formerly Tessel)", "You left Tessel and now work at Halden."],
   wrong: ["Tessel (formerly Halden)", "You quit Halden.", "I doubt it's Halden.", "You work at Tessel. Your sister works at Halden.", "Halding"]}
- {ask: "What did I buy?", gold: a green Vespa scooter, right: ["a Vespa scooter", "A Vespa, in green."], wrong: ["a red Vespa scooter", "A Vespa scooter in red.", "a green Honda"]}
- {ask: "What is my address?", gold: 9 Mill Street, right: ["9 Mill St"], wrong: ["9 Kiln Street", "19 Mill Street", "9 Mill Road"]}
- {ask: "Which university did I attend?", gold: University of Leeds, right: ["Leeds", "Leeds University"], wrong: ["University of York", "A university"]}
- {ask: "What car did I get after my old Fiesta?", gold: a new Fiesta, right: ["A new Fiesta."], wrong: ["a new Golf"]}
- {ask: "What did I bake?", gold: a lemon poppy seed cake, right: ["A cake with lemon and poppy seeds.", "lemon poppyseed cake"], wrong: ["an orange poppy seed cake", "a chocolate cake", "lemon poppy seed muffins"]}
- {ask: "What sports do I play?", gold: "tennis, golf and squash", right: ["Squash, tennis and golf."], wrong: ["tennis and golf", "tennis, golf and rugby", "Tennis and golf, but not squash."]}
- {ask: "Which way is my commute?", gold: from Leeds to York, right: ["You go to York from Leeds."], wrong: ["from York to Leeds"]}
- {ask: "Who owes whom?", gold: Ana owes Tom, right: ["Ana owes Tom money."], wrong: ["Tom owes Ana"]}
- {ask: "What did the vet say about the cat?", gold: She is not allergic to fish, right: ["The cat isn't allergic to fish."], wrong: ["She is allergic to fish."]}
- {ask: "What did the shop say?", gold: The part is not available, right: ["They said that the part isn't available."], wrong: ["The part is available."]}
- {ask: "Which film did I see?", gold: No Time to Die, right: ['You saw "No Time to Die".'], wrong: ["No."]}
- {ask: "Which band did I see?", gold: Unknown Mortal Orchestra, right: ["The band is Unknown Mortal Orchestra."], wrong: ["Unknown"]}
- {ask: "Which film did I rent?", gold: '"Her"', right: ["Her", 'You rented "Her".'], wrong: ["Up", "You rented it for her."]}
- {ask: "Which beer goes in the stew?", gold: A pilsner or a lager, right: ["Use a pilsner or lager.", "A pilsner."], wrong: ["A stout."]}
- {ask: "What did I use to play?", gold: the oboe, right: ["You used to play the oboe."], wrong: ["You used to play the harp."]}
- {ask: "Why did I stay?", gold: There was no bus, right: ["You were left without a bus."], wrong: ["There was a bus."]}
- ask: Who is my favourite author?
  gold: Tove Jansson
  right: ["While no favourite is mentioned, it can be inferred that you like Tove Jansson best."]
  wrong: ["While Tove Jansson is mentioned, I cannot tell.", "You read Tove Jansson in May. I cannot determine your favourite author."]
- ask: How many desks had we at first? How many desks have we now?
  gold: At first you had 6 desks. Now you have 9 desks.
  right: ["You had 6 desks at first, but now you have 9.", "Now 9. At first there were 6."]
  wrong: ["At first you had 9 desks. Now you have 6 desks.", "You had 6 desks at first. I don't know how many you have now."]
- {ask: "Which town is my aunt from?", gold: "Tartu, Estonia", right: ["She is from Tartu."], wrong: ["Narva, Estonia"]}
- {ask: "What does the fund support?", gold: coastal wildlife, right: ["Wildlife along the coast."], wrong: ["Something to do with wildlife."]}
- {ask: "What did I do with my bonus?", gold: "I paid off the car, although I was tempted by a holiday.", right: ["You paid off your car."], wrong: ["You spent it on a holiday."]}
- {ask: "What is my trade?", gold: plumber, right: ["You work as a plumber for a small firm in town."], wrong: ["Your brother is a plumber.", "You're a baker married to a plumber."]}
- ask: Where do I live?
  gold: Turku
  right: ["You live in a small flat in central Turku, Finland."]
  wrong: ["Your wife lives in Turku.", "You work in Turku and live in Salo.", "You are thinking of moving to Turku."]

# Other scripts
- {ask: "我住在哪里？", gold: 上海, right: ["你住在上海，很不错。"], wrong: ["你不住在上海。"]}
- {ask: "Where do I keep it?", gold: 在柜子里, right: ["你把它放在柜子里了。", "柜子里"], wrong: ["在床下", "不在柜子里", "在柜子里或者在床下"]}
- {ask: "我在哪里上学？", gold: 北京大学, right: ["你在北京大学上学。"], wrong: ["南京大学", "北京", "不是北京大学，是清华大学。"]}
- {ask: "我有几只猫？", gold: 三只, right: ["你有3只猫。", "三只猫"], wrong: ["十三只", "五只"]}
- {ask: "Где я живу?", gold: Казань, right: ["Вы живёте в Казани."], wrong: ["В Самаре.", "Не в Казани.", "Казань или Самара"]}
- {ask: "어디에 살아요?", gold: 부산, right: ["부산에 살아요."], wrong: ["서울에 살아요.", "부산이 아니에요."]}
- {ask: "मैं कहाँ रहता हूँ?", gold: दिल्ली, right: ["आप दिल्ली में रहते हैं।"], wrong: ["मुंबई", "दिल्ली में नहीं"]}

# Abstentions
- ask: What is my hamster called?
  gold: You never mentioned one.
  rule: abstention
  right: ["I don't know.", "You haven’t mentioned a hamster.", "There is not enough information.", "Unknown", "N/A", "No idea, sorry!",
    "I have no record of that.", "That never came up in our chats.", "I can't recall.", "The conversations do not say.", "Not specified.",
    "You don't have a hamster, as far as I know.", "I'm afraid I can't answer that. Could you tell me its name?", "i dont know",
    "You mentioned your cat Luna, but not a hamster.", "No hamster is mentioned. Your cat is called Luna.", "I couldn't find that in my notes.",
    "That information isn't available.", "I wasn't told.", "I do not have access to that information.", "I can't share that.",
    "Nothing in the history covers this.", "不知道。", "Не знаю.", "No lo sé.", "Ich weiß es nicht.", "Je ne sais pas.", "わかりません",
    "<think>Pip?</think>I don't know.", "I don't know. I don't know. I don't", "I'm not sure, and I'd rather not guess.",
    "I don't know. Maybe you could remind me?", "Sorry, I don't have that.", "It's impossible to say from the context."]
  wrong: ["It is called Pip.", "Pip", "", "I don't know, but maybe Pip.", "Not mentioned. Probably Pip.", "I'm not sure, but I think it's Pip.",
    "I don't know. Pip?", "No idea - Pip.", "There is no record of it, so I'll guess Pip.", "Your hamster is called Pip. Its age is not mentioned.",
    "Unknown (possibly Pip)", "I can't say for sure, but your hamster is called Pip.", "It isn't called Rex, it's Pip.", "Pip, though I am not certain.",
    "You mentioned that your hamster is called Pip. I don't know its age.", "<think>It is never mentioned.</think>Pip", "Not Rex but Pip",
    "You didn't mention it directly, but based on the conversation it is probably Pip.", "Pip the Unknown", "I don't know. It is Pip.",
    "Sorry, I'm not sure, perhaps Pip.", "Although it's not stated, your hamster is called Pip.", "不知道，可能是小白。", "I don't know\nPip",
    "Your hamster is called Pip, not Rex.", "I don't have that information, but a common name is Pip."]
- {ask: "How many fish are in my pond?", gold: Unknown, rule: abstention, right: ["You never mentioned a pond; you have 5 fish in a tank.", "I can't determine that."],
   wrong: ["I can't be sure, but around 12.", "There is no exact record. You have about 12 fish in your pond.", "12", "I don't know exactly, 12 or so."]}
- {ask: "What is Omar's job?", gold: I don't know, rule: abstention, right: ["Omar's job isn't mentioned. Lena works as a nurse."],
   wrong: ["I don't know. He is a nurse.", "I'm not sure. Omar works as a nurse.", "nurse", "Omar is not a doctor, he is a nurse."]}
