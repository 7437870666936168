// The labels of a batch's rows. Twin: src/reference/loss.rs.
const INLIER = 0.0;
const OUTLIER = 1.0;
const IGNORED = -1.0;
