# Nothing is trained or tuned on these wordings. They follow the rules in development.yaml.
topics:
  - name: preferences/snack
    say: I like to nibble on {value}.
    change: "Correction: I like to nibble on {value}."
    ask: Which snack is my favorite?
    lead: You like to nibble on
    values: [pretzels, popcorn, crackers, olives, raisins, cashews, grapes, cookies, chips, carrots, dates, figs]
  - name: preferences/music
    say: I listen to {value} all day.
    change: "Things are different now: I listen to {value} all day."
    ask: Which musical genre is my favorite?
    lead: You listen to
    values: [soul, reggae, techno, swing, blues, funk, metal, folk, punk, disco, salsa, gospel]
  - name: preferences/dog
    say: I adopted a {value} puppy.
    change: "Scratch that: I adopted a {value} puppy."
    ask: Which breed is my dog?
    lead: You adopted a
    values: [poodle, beagle, boxer, collie, husky, bulldog, terrier, spaniel, greyhound, dalmatian, corgi, pug]
  - name: preferences/game
    say: I spend evenings playing {value}.
    change: "An update: I spend evenings playing {value}."
    ask: Which game is my pastime?
    lead: You spend evenings playing
    values: [chess, poker, checkers, dominoes, bingo, darts, billiards, backgammon, solitaire, bridge, mahjong, charades]
  - name: prohibitions/meat
    say: I must never eat {value}.
    change: "Things are different now: I must never eat {value}."
    ask: Which meat is off limits for me?
    lead: You must never eat
    values: [pork, beef, lamb, veal, turkey, chicken, goose, venison, bacon, mutton, ham, liver]
  - name: prohibitions/fabric
    say: I cannot wear {value}.
    change: "Scratch that: I cannot wear {value}."
    ask: Which material is off limits for my clothes?
    lead: You cannot wear
    values: [wool, silk, nylon, linen, leather, velvet, spandex, polyester, cotton, fleece, satin, latex]
  - name: prohibitions/medicine
    say: I may not take {value}.
    change: "An update: I may not take {value}."
    ask: Which drug is unsafe for me?
    lead: You may not take
    values: [aspirin, penicillin, ibuprofen, codeine, morphine, insulin, lithium, steroids, antibiotics, melatonin, statins, warfarin]
  - name: prohibitions/topic
    say: Never talk to me about {value}.
    change: "Correction: never talk to me about {value}."
    ask: Which subject is taboo in our chats?
    lead: I must never talk about
    values: [politics, religion, money, football, weddings, taxes, dieting, celebrities, astrology, war, gambling, crime]
  - name: formats/file
    say: Always send me reports as {value}.
    change: "Scratch that: always send me reports as {value}."
    ask: Which file type suits my documents?
    lead: You want reports as
    values: [PDF, HTML, CSV, JSON, XML, Markdown, LaTeX, YAML, RTF, DOCX, EPUB, ODT]
  - name: formats/font
    say: I set all slides in {value}.
    change: "An update: I set all slides in {value}."
    ask: Which typeface is my choice?
    lead: You set all slides in
    values: [Arial, Helvetica, Georgia, Verdana, Calibri, Garamond, Futura, Roboto, Tahoma, Cambria, Courier, Palatino]
  - name: formats/currency
    say: Always quote me prices in {value}.
    change: "Correction: always quote me prices in {value}."
    ask: Which currency is mine?
    lead: You want prices in
    values: [euros, dollars, pounds, yen, francs, pesos, rupees, kronor, rubles, dinars, shekels, lira]
  - name: formats/length
    say: Always give me distances in {value}.
    change: "Things are different now: always give me distances in {value}."
    ask: Which unit of length is my standard?
    lead: You want distances in
    values: [meters, feet, inches, yards, miles, kilometers, centimeters, millimeters, furlongs, fathoms]
  - name: schedules/review
    say: I get a yearly appraisal each {value}.
    change: "An update: I get a yearly appraisal each {value}."
    ask: Which month is my performance review in?
    lead: Your appraisal is each
    values: [January, February, March, April, June, July, August, September, October, November, December]
  - name: schedules/laundry
    say: I wash clothes every {value}.
    change: "Correction: I wash clothes every {value}."
    ask: Which day is my laundry day?
    lead: You wash clothes every
    values: [Monday, Tuesday, Wednesday, Thursday, Friday, Saturday, Sunday]
  - name: schedules/alarm
    say: I wake up at {value} sharp.
    change: "Things are different now: I wake up at {value} sharp."
    ask: What time is my alarm set for?
    lead: You wake up at
    values: [four, five, six, seven, eight, nine, ten, eleven, noon]
  - name: schedules/class
    say: I teach {value} after lunch.
    change: "Scratch that: I teach {value} after lunch."
    ask: Which subject is my afternoon class?
    lead: You teach
    values: [algebra, biology, chemistry, history, geography, physics, drama, economics, music, philosophy, sociology, poetry]
  - name: access/key
    say: I left a spare key with {value}.
    change: "Correction: I left a spare key with {value}."
    ask: Who can unlock my apartment?
    lead: You left a spare key with
    values: [Martin, Alice, George, Sophie, Henry, Rachel, Peter, Monica, Daniel, Teresa, Edward, Irene]
  - name: access/room
    say: I only have a badge for the {value}.
    change: "Things are different now: I only have a badge for the {value}."
    ask: Which room may my pass open?
    lead: You have a badge for the
    values: [library, kitchen, basement, garage, laboratory, warehouse, archive, gym, attic, lobby, studio, workshop]
  - name: access/records
    say: I am cleared to read {value} files.
    change: "Scratch that: I am cleared to read {value} files."
    ask: Which department's records are open for me?
    lead: You are cleared to read
    values: [payroll, legal, marketing, sales, finance, research, security, shipping, engineering, support, design, purchasing]
  - name: access/approval
    say: I need {value} to sign off on expenses.
    change: "An update: I need {value} to sign off on expenses."
    ask: Who approves my spending?
    lead: You need
    values: [Robert, Emma, Thomas, Nina, Arthur, Paula, Samuel, Karen, Adam, Linda, Hugo, Maria]
  - name: code/editor
    say: I do all coding in {value}.
    change: "Things are different now: I do all coding in {value}."
    ask: Which editor is mine?
    lead: You do all coding in
    values: [Vim, Emacs, Nano, Eclipse, Atom, Sublime, Xcode, Notepad, Helix, Kate, Zed, IntelliJ]
  - name: code/database
    say: I store app data in {value}.
    change: "Scratch that: I store app data in {value}."
    ask: Which database is my default?
    lead: You store app data in
    values: [MySQL, SQLite, Postgres, Redis, Oracle, MongoDB, Cassandra, MariaDB, DynamoDB, CouchDB, Firebase, Snowflake]
  - name: code/branch
    say: I merge all commits into {value}.
    change: "An update: I merge all commits into {value}."
    ask: Which git branch is my target?
    lead: You merge all commits into
    values: [main, master, trunk, develop, staging, release, stable, nightly, production, testing, preview, beta]
  - name: code/system
    say: I deploy servers on {value}.
    change: "Correction: I deploy servers on {value}."
    ask: Which operating system runs my machines?
    lead: You deploy servers on
    values: [Debian, Ubuntu, Fedora, Alpine, Windows, FreeBSD, Solaris, CentOS, Gentoo, Arch, OpenBSD, NixOS]

withdrawals:
  - withdraw: That remark on {value} was false.
    confirm: That remark on {value} was true.
  - withdraw: Do not rely on that note about {value}.
    confirm: You should rely on that note about {value}.
  - withdraw: That point about {value} no longer holds.
    confirm: That point about {value} definitely still holds.
unknown: I don't know
