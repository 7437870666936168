// Arithmetic on single elements. Twin: src/reference/pointwise.rs.

#formula add(a, b)
    return $a(i) + $b(i);

#formula subtract(a, b)
    return $a(i) - $b(i);

#formula multiply(a, b)
    return $a(i) * $b(i);

#formula affine(x)
    return $x(i) * $GAIN + $SHIFT;

#formula copy(x)
    return $x(i);

#formula fill()
    return $V($VALUE);

#formula square(x)
    let x = $x(i);
    return x * x;

// The floor absorbs rounding in a difference that should be zero.
#formula power(x)
    return pow(max($x(i), $V($LEAST_BASE)), $V($EXPONENT));

#formula power_backward(dy, x)
    let x = $x(i);
    let slope = $EXPONENT * pow(max(x, $V($LEAST_BASE)), $V($EXPONENT - 1.0));
    return select($V(), $dy(i) * slope, x > $V($LEAST_BASE));

#formula leaky_relu(x)
    let x = $x(i);
    return select($SLOPE * x, x, x > $V());

// The output has the input's sign, so the input need not be kept.
#formula leaky_relu_backward(dy, y)
    return $dy(i) * select($V($SLOPE), $V(1.0), $y(i) > $V());

#formula gelu(x)
#import special
    let x = $x(i);
    return x * normal_cdf(x);

#formula gelu_backward(dy, x)
#import special
    let x = $x(i);
    return $dy(i) * (normal_cdf(x) + x * normal_density(x));

#formula lgamma(x)
#import special
    return lgamma($x(i));

#formula digamma(x)
#import special
    return digamma($x(i));
