# The keys and values that facts are made of.

words: >-
  apple river candle tiger marble violin pepper anchor ladder button forest copper garden rabbit mirror
  pencil silver bridge castle dragon feather hammer island jacket kettle lemon magnet needle ocean pillow
  rocket saddle temple tunnel valley wagon winter yellow zebra almond bamboo barrel basket beach beetle
  bicycle blanket bottle bread brick bucket butter cabbage cactus camel canal canyon carpet carrot cattle
  cedar chalk cheese cherry chicken chimney clay cliff clock cloud coal coconut coffee comet coral
  cotton crab crane crater crown crystal curtain deer desert diamond dolphin donkey drum duck eagle
  elbow elephant engine falcon fence fern flame flute fog fossil fountain fox frog frost garlic
  ginger glacier glove goat goose granite grape gravel guitar helmet honey horse ivory jelly jungle
  kitten knife lake lamb lamp lantern lava leaf leather leopard lettuce lime lion lizard lobster
  mango maple meadow melon milk mint monkey moon moss moth mountain mouse mushroom mustard nest
  nickel oak olive onion orange orbit orchard oven owl oyster paddle palm panda parrot pasta
  peach peanut pearl penguin piano pigeon pine pizza planet plum pocket pond potato puddle pumpkin
  puppy puzzle pyramid quartz radar rainbow raven reef ribbon rice robot rope rubber salad salmon
  salt sand sandwich scarf shadow shark sheep shell shield shrimp silk skull snail snake snow
  soap soup sparrow spider spinach sponge spoon squirrel statue steam stone storm straw sugar summer
  swan sword tea tent thunder ticket timber toast tomato torch tower tractor trumpet turkey turtle
  umbrella vanilla velvet vinegar volcano wallet walnut wax whale wheat wheel whistle willow wolf wool
  yarn yogurt acorn arrow badge balloon banana barley bean bear bell berry blade boat bone
  boot bronze brush cabin cake canoe cave chair circus cocoa coin cookie corn cream dove

names: >-
  Mara Tomas Ingrid Kofi Lena Omar Priya Felix Nadia Hugo Yara Dario Anika Bruno Carmen Dmitri Elena Farid
  Greta Hana Ivan Jonas Kira Luca Mei Nico Olga Pablo Rafael Sana Tariq Uma Vera Wanda Ximena Yusuf Zara
  Aiko Boris Chiara Diego Esme Fatima Gustav Hiro Imani Jorge Kenji Leila Mateo Noor Oscar Petra Quentin
  Rosa Stefan Talia Ugo Vikram Wendy Yuki Zoltan Amir Bianca Cyrus Dalia Emil Freya Gino Helga Idris Jana
  Karim Lars Mina Nils Otto Paolo Rania Sven Tessa Ulrich Viola Walid Yasmin Zane Adele Bjorn Cora Dante
  Eva Fabio Gemma Hassan Irina Javier Kaito Lucia Marek Nina Orla Pedro Rita Sergei Tanya Umar Vince Willa
  Yann Zelda Arjun Beata Carlos Daria Enzo Fiona Goran Hilda Igor Jasmin Klaus Lila Milo Naomi Oleg Pia
  Ravi Sonia Timur Ursula Vlad Wanjiru Yoko Zora Alma Bastian Celine Deniz Erik Flavia Gita Hamid Ilse
  Joao Katya Leon Maya Nestor Odile Pavel Renata Samir Thea Usha Vito Xavier Yelena Zain Astrid Benny

surnames: Lind Holt Berg Costa Novak Silva Meyer Khan Rossi Weber Chen Park Diaz Roth Patel Sato
