// Arithmetic on single elements. Twins: the closures in src/tape/ops/pointwise.rs.

#formula add(a, b)
    return $a(i) + $b(i);

#formula subtract(a, b)
    return $a(i) - $b(i);

#formula multiply(a, b)
    return $a(i) * $b(i);

#formula affine(x)
    return $x(i) * {{ gain }} + {{ shift }};

#formula copy(x)
    return $x(i);

#formula fill()
    return $V({{ value }});

#formula square(x)
    let x = $x(i);
    return x * x;

// The floor absorbs rounding in a difference that should be zero.
#formula power(x)
    return pow(max($x(i), $V(1e-12)), $V({{ exponent }}));

#formula leaky_relu(x)
    let x = $x(i);
    return select({{ slope }} * x, x, x > $V());

// The output has the input's sign, so the input need not be kept.
#formula leaky_relu_backward(dy, y)
    return $dy(i) * select($V({{ slope }}), $V(1.0), $y(i) > $V());

#formula lgamma(x)
#import special
    return lgamma($x(i));

#formula digamma(x)
#import special
    return digamma($x(i));
