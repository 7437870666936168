{# Declares `best`, the maximum of a 2 x 2 window, and `choice`, its place there: the first of any tie. #}
{% macro of_four(type, a, b, c, d) %}
    let top = max({{ a }}, {{ b }});
    let bottom = max({{ c }}, {{ d }});
    let best = max(top, bottom);
    let choice = select({{ type }}({{ b }} > {{ a }}), 2.0 + {{ type }}({{ d }} > {{ c }}), bottom > top);
{% endmacro %}
