// The maximum of a 2 x 2 window in each of four channels, and its place there: the first of any tie.
struct Pooled {
    best: vec4f,
    choice: vec4f,
}

fn pool_of_four(top_left: vec4f, top_right: vec4f, bottom_left: vec4f, bottom_right: vec4f) -> Pooled {
    let top = max(top_left, top_right);
    let bottom = max(bottom_left, bottom_right);
    let choice = select(vec4f(top_right > top_left), 2.0 + vec4f(bottom_right > bottom_left), bottom > top);
    return Pooled(max(top, bottom), choice);
}
