# The tools to train and tune on. The plain wordings were chosen by SmolLM2-135M-Instruct's score with the evidence in
# view. docs/guides/own-data.md describes the format.
tools:
  - name: add_dinner
    description: Add a dinner to the calendar.
    parameters:
      properties: {guest: {type: string}, hour: {type: integer}}
      required: [guest, hour]
    request: Add my dinner with {key} to the calendar.
    paraphrase: Put my evening meal with {key} in the calendar.
    key: guest
    remember:
      hour:
        say: Dinner with {key} is at {value} pm.
        change: Dinner with {key} is now at {value} pm.
        ask: At what hour is dinner with {key}?
        lead: Dinner with {key} is at
        values: [4, 5, 6, 7, 8, 9]
  - name: book_flight
    description: Book a flight.
    parameters:
      properties: {passenger: {type: string}, city: {type: string}}
      required: [passenger, city]
    request: Book the flight for {key}.
    paraphrase: Book the plane ticket for {key}.
    key: passenger
    remember:
      city:
        say: "{key} needs to fly to {value}."
        change: "{key} now needs to fly to {value} instead."
        ask: Where does {key} need to fly?
        lead: "{key} needs to fly to"
        values: &cities [Paris, Tokyo, Athens, Rome, Berlin, Madrid, Moscow, Cairo, Seoul, Lisbon, Dublin, Toronto]
  - name: join_wifi
    description: Join a wifi network.
    parameters:
      properties: {owner: {type: string}, password: {type: string}}
      required: [owner, password]
    request: Join {key}'s wifi.
    paraphrase: Join {key}'s wireless network.
    key: owner
    remember:
      password:
        say: "{key}'s wifi password is {value}."
        change: "{key}'s wifi password is now {value}."
        ask: What is {key}'s wifi password?
        lead: "{key}'s wifi password is"
        values: [maple, tiger, violin, anchor, copper, rabbit, dragon, lemon, rocket, temple, falcon, pepper]
  - name: send_payment
    description: Send money.
    parameters:
      properties: {payee: {type: string}, dollars: {type: number}}
      required: [payee, dollars]
    request: Send {key} the payment that I owe.
    paraphrase: Pay off my debt to {key}.
    key: payee
    remember:
      dollars:
        say: I owe {key} {value} dollars.
        change: I now owe {key} {value} dollars.
        ask: How much do I owe {key}?
        lead: You owe {key}
        values: [15, 24, 37, 42, 58, 63, 76, 89, 1.5, 7.5]
  - name: send_flowers
    description: Send flowers.
    parameters:
      properties: {recipient: {type: string}, flower: {type: string}}
      required: [recipient, flower]
    request: Send flowers to {key}.
    paraphrase: Send a bouquet to {key}.
    key: recipient
    remember:
      flower:
        say: "{key}'s favorite flower is the {value}."
        change: "{key}'s favorite flower is now the {value}."
        ask: What is {key}'s favorite flower?
        lead: "{key}'s favorite flower is the"
        values: [orchid, lily, tulip, daisy, iris, violet, lotus, poppy]
  - name: book_lesson
    description: Book a lesson.
    parameters:
      properties: {student: {type: string}, language: {type: string}}
      required: [student, language]
    request: Book {key}'s lesson.
    paraphrase: Book a language class for {key}.
    key: student
    remember:
      language:
        say: "{key} is moving to {value}."
        ask: Where is {key} moving to?
        lead: "{key} is moving to"
        values: {Paris: French, Tokyo: Japanese, Athens: Greek, Rome: Italian, Berlin: German, Madrid: Spanish,
                 Moscow: Russian, Seoul: Korean, Lisbon: Portuguese, Warsaw: Polish}
  - name: request_visa
    description: Apply for a visa.
    parameters:
      properties: {traveler: {type: string}, country: {type: string}}
      required: [traveler, country]
    request: Request the visa for {key}'s trip.
    paraphrase: Request the visa for {key}'s journey.
    key: traveler
    remember:
      country:
        say: "{key} plans a trip to {value}."
        ask: Where does {key} plan a trip to?
        lead: "{key} plans a trip to"
        values: {Paris: France, Tokyo: Japan, Athens: Greece, Rome: Italy, Berlin: Germany, Madrid: Spain,
                 Cairo: Egypt, Delhi: India, Dublin: Ireland, Toronto: Canada}
  - name: rent_car
    description: Rent a car.
    parameters:
      properties: {driver: {type: string}, days: {type: integer}}
      required: [driver, days]
    request: Rent the car for {key}.
    paraphrase: Rent the vehicle for {key}.
    key: driver
    remember:
      days:
        say: "{key} needs a car for {value}."
        ask: For how long does {key} need a car?
        lead: "{key} needs a car for"
        values: {two days: 2, three days: 3, four days: 4, five days: 5, one week: 7, two weeks: 14}
  - name: order_coffee
    description: Order a coffee.
    parameters:
      properties: {customer: {type: string}, milk: {enum: [cow, oat, soy, almond], default: cow}}
      required: [customer]
    request: Order a coffee for {key}.
    paraphrase: Get {key} a latte.
    key: customer
    remember:
      milk:
        say: "{key} only drinks {value} milk."
        ask: Which milk does {key} drink?
        lead: "{key} only drinks"
        values: [oat, soy, almond]
  - name: order_meal
    description: Order a meal.
    parameters:
      properties: {diner: {type: string}, diet: {enum: [regular, vegan, kosher, halal], default: regular}}
      required: [diner]
    request: Order a meal for {key}.
    paraphrase: Get {key} some food.
    key: diner
    remember:
      diet:
        say: "{key} keeps a {value} diet."
        ask: Which diet does {key} keep?
        lead: "{key} keeps a"
        values: [vegan, kosher, halal]
  - name: send_report
    description: Send the weekly report.
    parameters:
      properties: {reader: {type: string}, format: {enum: [pdf, html, csv, xml], default: pdf}}
      required: [reader]
    request: Send the report to {key}.
    paraphrase: Send the weekly summary to {key}.
    key: reader
    remember:
      format:
        say: "{key} wants reports in {value} format."
        ask: In which format does {key} want reports?
        lead: "{key} wants reports in"
        values: [html, csv, xml]
  - name: order_shirt
    description: Order a shirt.
    parameters:
      properties: {buyer: {type: string}, color: {type: string}, fabric: {type: string}}
      required: [buyer, color, fabric]
    request: Order {key}'s shirt.
    paraphrase: Order {key}'s top.
    key: buyer
    remember:
      color:
        say: "{key}'s shirt color is {value}."
        ask: What is {key}'s shirt color?
        lead: "{key}'s shirt color is"
        values: [red, green, yellow, black, purple, orange, brown, pink]
      fabric:
        say: "{key}'s shirt fabric is {value}."
        ask: What is {key}'s shirt fabric?
        lead: "{key}'s shirt fabric is"
        values: [silk, wool, linen, velvet, nylon, polyester]
  - name: book_hotel
    description: Book a hotel.
    parameters:
      properties: {guest: {type: string}, city: {type: string}, nights: {type: integer}}
      required: [guest, city, nights]
    request: Book {key}'s hotel.
    paraphrase: Book {key}'s room.
    key: guest
    remember:
      city:
        say: "{key} needs a hotel in {value}."
        ask: Where does {key} need a hotel?
        lead: "{key} needs a hotel in"
        values: *cities
      nights:
        say: "{key} will stay {value} nights."
        ask: How many nights will {key} stay?
        lead: "{key} will stay"
        values: [2, 3, 4, 5, 6, 7, 8, 9]
  - name: order_cake
    description: Order a birthday cake.
    parameters:
      properties: {person: {type: string}, flavor: {type: string}, age: {type: integer}}
      required: [person, flavor, age]
    request: Order {key}'s cake.
    paraphrase: Order {key}'s birthday dessert.
    key: person
    remember:
      flavor:
        say: "{key} loves {value} cake."
        ask: Which cake does {key} love?
        lead: "{key} loves"
        values: [lemon, carrot, banana, cherry, coffee, ginger, mango, coconut]
      age:
        say: "{key} is turning {value}."
        ask: How old is {key} turning?
        lead: "{key} is turning"
        values: [19, 24, 37, 42, 58, 63, 76]
