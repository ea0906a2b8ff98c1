# What a clip of recorded motion shows, by patterns of its label. The first that matches counts, in any letter case.
# A label that matches none is an activity of its own if enough people performed it. Otherwise it is `unknown`,
# unless it matches `doubtful`.
activities:
  wave: ^(wave|waving|wave hello|wave_hands|wave_your_.*|high_arm_wave|two_hand_wave)$
  clap: ^(clap|hand_clap|clap_hands)$
  pick_up: ^(pick_?up.*|pick up|bend|bend, pick up|pick(ing)? (up )?box.*|picking up ball|depositFloorR)$
  sit_down: ^sit_down$
  stand_up: ^(stand_up|get up from chair)$
  raise_hand: ^raise_your_(other_)?hand$
  beckon: ^signal_someone_to_come_here$
  stop: ^signal_someone_to_stop$
  point: ^(point_at_the_camera|raise_your_arm_to_.*)$
  fall: ^(fall on face|BannanaPeelSlip|RugPullFall)$
  lie_down: ^(lieDownFloor|LieDown|CrouchToLie|lay down)$
  jogging: ^(run|jog|run/jog|run_in_place.*|jogging|jogLeftCircle.*|RunTurn.*)$
  walk: ^(?!.*(run|jog|jump|hop|leap|skip|pick|sit|crouch|squat|duck|danc|kick|fast_as|lean|bend|crawl|wave))(.*walk|carry$)
  kick: ^(kick|forward_kick|kick_a_ball.*|kickLFront.*)$
  throw: ^(throw|high_throw|throw_a_ball.*)$
  punch: ^(forward_)?punch$
  push: ^push(_an_imaginary_button.*)?$
  swipe: ^(swipe_across.*|horizontal_arm_wave)$
  lift_knee: ^bend_your_.*knee
  lift_leg: ^lift_your_leg
  lean_aside: ^put_your_hands_on_your_hips_and_lean
  jump: ^(jump|jump_as_high_as_you_can|hopBothLegs.*)$
  squat: ^(squat1Reps|duck)$
  draw_x: ^draw_(the_letter_)?x$
  draw_circle: ^draw_(a_)?circle$
  phone: ^(answer_phone|phone_call)$
  unknown: motorcycle|nursery rhyme|alaskan vacation
# These last as long as their clips, and have no start or end.
steady: [walk, jogging]
# These may hold one of the activities that a robot asks for, at an unknown time, or can't be told from one.
doubtful: ^(unknown)?$|walk|sit|stand.?up|get(ting)?.?up|pick|lift|put.?down|wav|point|clap|fall|slip|signal|step|stair|navigate|turn|tie_lace|toes
