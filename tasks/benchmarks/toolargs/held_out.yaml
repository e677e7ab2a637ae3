# The tools that scores are reported on. They are model-written, and no model's or store's score chose or changed one.
# Train and tune on tools.yaml. A few people have all the tasks of a history, so no two tools may take the same fact.
tools:
  # Preferences
  - name: order_pizza
    description: Order a pizza.
    parameters:
      properties: {eater: {type: string}, topping: {type: string}}
      required: [eater, topping]
    request: Order a pizza for {key}.
    paraphrase: Get {key} an Italian takeaway.
    key: eater
    remember:
      topping:
        say: "{key} likes {value} on pizza."
        change: "Update: {key} likes {value} on pizza instead."
        ask: What does {key} like on pizza?
        lead: "On pizza {key} likes"
        values: [ham, onions, olives, bacon, spinach, tuna, chicken, garlic]
  - name: buy_gear
    description: Buy sports gear.
    parameters:
      properties: {player: {type: string}, sport: {type: string}}
      required: [player, sport]
    request: Buy gear for what {key} dreams of.
    paraphrase: Shop for {key}'s athletic equipment.
    key: player
    remember:
      sport:
        say: "{key} dreams of {value}."
        ask: What does {key} dream of?
        lead: "{key} dreams of"
        values: {Wimbledon: tennis, the NBA: basketball, the Tour de France: cycling, the Stanley Cup: hockey, the PGA Tour: golf}
  - name: pick_seat
    description: Pick a seat on a plane.
    parameters:
      properties: {flyer: {type: string}, seat: {enum: [any, window, aisle, middle], default: any}}
      required: [flyer]
    request: Pick a seat for {key}.
    paraphrase: Choose where {key} sits on the plane.
    key: flyer
    remember:
      seat:
        say: "{key} always wants the {value} seat."
        ask: Which seat does {key} want?
        lead: "{key} always wants the"
        values: [window, aisle, middle]
  - name: make_tea
    description: Make a cup of tea.
    parameters:
      properties: {drinker: {type: string}, blend: {type: string}, sugars: {type: integer}}
      required: [drinker, blend, sugars]
    request: Make tea for {key}.
    paraphrase: Brew {key} a hot cup.
    key: drinker
    remember:
      blend:
        say: "{key} likes {value} tea."
        ask: Which tea does {key} like?
        lead: "{key} likes"
        values: [green, black, mint, ginger, white, lemon]
      sugars:
        say: "{key} takes {value} sugars."
        ask: How many sugars does {key} take?
        lead: "{key} takes"
        values: [2, 3, 4, 5]

  # Prohibitions
  - name: plan_menu
    description: Plan a menu without one food.
    parameters:
      properties: {guest: {type: string}, without: {type: string}}
      required: [guest, without]
    request: Plan a menu that {key} can eat.
    paraphrase: Work out safe dishes for {key}.
    key: guest
    remember:
      without:
        say: "{key} must never eat {value}."
        change: "Things changed: {key} must never eat {value} now."
        ask: What must {key} never eat?
        lead: "{key} must never eat"
        values: [eggs, nuts, fish, pork, beef, wheat, cheese, shrimp]
  - name: block_country
    description: Block shipping to a country.
    parameters:
      properties: {seller: {type: string}, country: {type: string}}
      required: [seller, country]
    request: Block the country where {key} may not ship.
    paraphrase: Apply {key}'s export ban.
    key: seller
    remember:
      country:
        say: "{key} may not ship to {value}."
        ask: Where may {key} not ship?
        lead: "{key} may not ship to"
        values: {Oslo: Norway, Vienna: Austria, Beijing: China, Sydney: Australia, Bangkok: Thailand, Helsinki: Finland}
  - name: send_reminder
    description: Send a reminder.
    parameters:
      properties: {person: {type: string}, avoid: {enum: [none, phone, email, mail], default: none}}
      required: [person]
    request: Contact {key} with a reminder.
    paraphrase: Give {key} a nudge about the deadline.
    key: person
    remember:
      avoid:
        say: "Never contact {key} by {value}."
        ask: How must {key} never be contacted?
        lead: "Never contact {key} by"
        values: [phone, email, mail]
  - name: limit_screen
    description: Set a child's screen limits.
    parameters:
      properties: {child: {type: string}, banned_app: {type: string}, hours: {type: integer}}
      required: [child, banned_app, hours]
    request: Set {key}'s screen limits.
    paraphrase: Turn on parental controls for {key}.
    key: child
    remember:
      banned_app:
        say: "{key} may not open {value}."
        ask: What may {key} not open?
        lead: "{key} may not open"
        values: [YouTube, Twitter, Instagram, Netflix, Facebook, Reddit]
      hours:
        say: "{key}'s screen limit is {value} hours."
        ask: What is {key}'s screen limit?
        lead: "{key}'s screen limit is"
        values: [2, 3, 4, 5, 6]

  # Formats
  - name: style_slides
    description: Style a slide deck.
    parameters:
      properties: {speaker: {type: string}, font: {type: string}}
      required: [speaker, font]
    request: Style {key}'s slides.
    paraphrase: Format {key}'s presentation.
    key: speaker
    remember:
      font:
        say: "{key} sets slides in {value}."
        change: "Starting today, {key} sets slides in {value} instead."
        ask: In what does {key} set slides?
        lead: "{key} sets slides in"
        values: [Arial, Georgia, Courier, Times, Verdana, Calibri]
  - name: send_invoice
    description: Send an invoice in a currency, by its ISO code.
    parameters:
      properties: {client: {type: string}, currency: {type: string}}
      required: [client, currency]
    request: Send {key} an invoice to pay.
    paraphrase: Bill {key} for our work.
    key: client
    remember:
      currency:
        say: "{key} pays in {value}."
        ask: In what does {key} pay?
        lead: "{key} pays in"
        values: {euros: EUR, yen: JPY, US dollars: USD, British pounds: GBP, Swiss francs: CHF, Indian rupees: INR}
  - name: export_image
    description: Export an image.
    parameters:
      properties: {designer: {type: string}, format: {enum: [png, svg, gif, webp], default: png}}
      required: [designer]
    request: Export the image for {key}.
    paraphrase: Save the picture for {key}.
    key: designer
    remember:
      format:
        say: "{key} needs images as {value}."
        ask: As what does {key} need images?
        lead: "{key} needs images as"
        values: [svg, gif, webp]
  - name: print_handout
    description: Print a handout.
    parameters:
      properties: {teacher: {type: string}, paper: {type: string}, copies: {type: integer}}
      required: [teacher, paper, copies]
    request: Print {key}'s handout.
    paraphrase: Run off {key}'s worksheet.
    key: teacher
    remember:
      paper:
        say: "{key} prints on {value} paper."
        ask: On which paper does {key} print?
        lead: "{key} prints on"
        values: [letter, legal, glossy, matte, recycled]
      copies:
        say: "{key} prints {value} copies."
        ask: How many copies does {key} print?
        lead: "{key} prints"
        values: [12, 18, 25, 30, 45, 60]

  # Schedules
  - name: book_review
    description: Book a weekly review.
    parameters:
      properties: {colleague: {type: string}, day: {type: string}}
      required: [colleague, day]
    request: Book a review for when {key} is free.
    paraphrase: Schedule my weekly catch-up with {key}.
    key: colleague
    remember:
      day:
        say: "{key} is free only on {value}."
        change: "Big news: {key} is free only on {value} now."
        ask: When is {key} free?
        lead: "{key} is free only on"
        values: [Monday, Tuesday, Wednesday, Thursday, Friday]
  - name: book_massage
    description: Book a massage.
    parameters:
      properties: {customer: {type: string}, minutes: {type: integer}}
      required: [customer, minutes]
    request: Book {key}'s massage.
    paraphrase: Reserve a spa treatment for {key}.
    key: customer
    remember:
      minutes:
        say: "{key}'s massage lasts {value}."
        ask: How long does {key}'s massage last?
        lead: "{key}'s massage lasts"
        values: {half an hour: 30, one hour: 60, two hours: 120, a quarter hour: 15}
  - name: schedule_backup
    description: Schedule backups.
    parameters:
      properties: {user: {type: string}, frequency: {enum: [daily, hourly, weekly, monthly], default: daily}}
      required: [user]
    request: Schedule {key}'s backups.
    paraphrase: Have {key}'s files copied regularly.
    key: user
    remember:
      frequency:
        say: "{key} wants backups {value}."
        ask: How often does {key} want backups?
        lead: "{key} wants backups"
        values: [hourly, weekly, monthly]
  - name: file_leave
    description: File a leave request.
    parameters:
      properties: {employee: {type: string}, month: {type: string}, weeks: {type: integer}}
      required: [employee, month, weeks]
    request: File {key}'s leave.
    paraphrase: Register {key}'s vacation.
    key: employee
    remember:
      month:
        say: "{key}'s leave is in {value}."
        ask: When is {key}'s leave?
        lead: "{key}'s leave is in"
        values: [March, April, June, July, August, October]
      weeks:
        say: "{key}'s leave lasts {value} weeks."
        ask: How long is {key}'s leave?
        lead: "{key}'s leave lasts"
        values: [2, 3, 4, 5, 6]

  # Access rights
  - name: issue_badge
    description: Issue a door badge.
    parameters:
      properties: {holder: {type: string}, room: {type: string}}
      required: [holder, room]
    request: Issue a badge for where {key} may enter.
    paraphrase: Give {key} a door pass.
    key: holder
    remember:
      room:
        say: "{key} may enter only the {value}."
        change: "Update: {key} may enter only the {value} instead."
        ask: What may {key} enter?
        lead: "{key} may enter only the"
        values: [lab, garage, kitchen, basement, vault, studio]
  - name: add_to_group
    description: Add a user to a department's group.
    parameters:
      properties: {member: {type: string}, department: {enum: [finance, legal, design, sales]}}
      required: [member, department]
    request: Add {key} to the group for the hired role.
    paraphrase: Give {key} the right department's access.
    key: member
    remember:
      department:
        say: "{key} was hired as {value}."
        ask: As what was {key} hired?
        lead: "{key} was hired as"
        values: {an accountant: finance, a lawyer: legal, an illustrator: design, a salesperson: sales}
  - name: share_wiki
    description: Share the wiki.
    parameters:
      properties: {invitee: {type: string}, role: {enum: [viewer, editor, admin, owner], default: viewer}}
      required: [invitee]
    request: Share the wiki with {key}.
    paraphrase: Invite {key} to our knowledge base.
    key: invitee
    remember:
      role:
        say: "{key} gets {value} rights on the wiki."
        ask: Which rights does {key} get on the wiki?
        lead: "On the wiki {key} gets"
        values: [editor, admin, owner]
  - name: issue_card
    description: Issue a company card.
    parameters:
      properties: {spender: {type: string}, category: {type: string}, cap: {type: integer}}
      required: [spender, category, cap]
    request: Issue the card that {key} may spend with.
    paraphrase: Set up {key}'s expense account.
    key: spender
    remember:
      category:
        say: "{key} may spend on {value}."
        ask: What may {key} spend on?
        lead: "{key} may spend on"
        values: [software, hardware, furniture, fuel, books, hotels]
      cap:
        say: "{key}'s card cap is {value}."
        ask: What is {key}'s card cap?
        lead: "{key}'s card cap is"
        values: [200, 350, 500, 750, 900]

  # Code conventions
  - name: open_pull_request
    description: Open a pull request.
    parameters:
      properties: {author: {type: string}, branch: {type: string}}
      required: [author, branch]
    request: Open a request to merge {key}'s work.
    paraphrase: Submit {key}'s patch for approval.
    key: author
    remember:
      branch:
        say: "{key} merges into {value}."
        change: "Things changed: {key} merges into {value} now."
        ask: Into what does {key} merge?
        lead: "{key} merges into"
        values: [main, trunk, develop, stable, master, beta]
  - name: create_script
    description: Create an empty script.
    parameters:
      properties: {coder: {type: string}, extension: {enum: [py, rb, js, rs, sh]}}
      required: [coder, extension]
    request: Create a script for {key}.
    paraphrase: Start a source file for {key}.
    key: coder
    remember:
      extension:
        say: "{key} writes scripts in {value}."
        ask: In what does {key} write scripts?
        lead: "{key} writes scripts in"
        values: {Python: py, Ruby: rb, JavaScript: js, Rust: rs, Bash: sh}
  - name: add_license
    description: Add a license to a repository.
    parameters:
      properties: {maintainer: {type: string}, license: {enum: [MIT, GPL, BSD, Apache], default: MIT}}
      required: [maintainer]
    request: Add the license that {key} publishes under.
    paraphrase: Put the legal terms in {key}'s repository.
    key: maintainer
    remember:
      license:
        say: "{key} publishes under {value}."
        ask: Under what does {key} publish?
        lead: "{key} publishes under"
        values: [GPL, BSD, Apache]
  - name: format_code
    description: Format source code.
    parameters:
      properties: {developer: {type: string}, indent: {type: integer}, width: {type: integer}}
      required: [developer, indent, width]
    request: Indent and wrap {key}'s code.
    paraphrase: Run the formatter for {key}.
    key: developer
    remember:
      indent:
        say: "{key} indents by {value} spaces."
        ask: By how many spaces does {key} indent?
        lead: "{key} indents by"
        values: [2, 3, 4, 8]
      width:
        say: "{key} wraps lines at {value}."
        ask: Where does {key} wrap lines?
        lead: "{key} wraps lines at"
        values: [72, 80, 88, 96]
