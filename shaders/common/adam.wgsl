// The fields of Adam's small tensors. Twins: src/nn/adam.rs, src/reference/adam.rs.

// `schedule`, which the host sets for a stretch of training.
const SCHEDULE_RATE = 0u;
const SCHEDULE_WARM_UP_STEPS = 1u;
const SCHEDULE_STEPS = 2u;
const SCHEDULE_FINAL_SHARE = 3u;
const SCHEDULE_CLIP_NORM = 4u;
const SCHEDULE_WEIGHT_DECAY = 5u;
const SCHEDULE_LARGEST_SCALE = 6u;

// `state`: counts of steps. A streak is a run of finite ones.
const STATE_APPLIED = 0u;
const STATE_ELAPSED = 1u;
const STATE_SKIPPED = 2u;
const STATE_STREAK = 3u;

// `step`, which `adam_prepare` works out for `adam_update`.
const STEP_IS_FINITE = 0u;
const STEP_GRADIENT_FACTOR = 1u;
const STEP_RATE = 2u;
const STEP_UNBIAS_SECOND = 3u;
const STEP_WEIGHT_DECAY = 4u;
