// ln(1 + eˣ), in a form that does not overflow. A formula returns element i; `$V` is f32 or vec4f.

#formula softplus(x)
    let x = $x(i);
    return max(x, $V()) + log(1.0 + exp(-abs(x)));

#formula softplus_backward(dy, x)
    return $dy(i) / (1.0 + exp(-$x(i)));
