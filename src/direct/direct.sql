-- Support functions trust an internal state, so only sfopt's own aggregates may
-- use them.  An aggregate runs them with its owner's rights.  The others check
-- their states, and stay public because Citus runs them with the caller's.
CREATE PROCEDURE define_support(signature text, result text, symbol text, strictness text DEFAULT '')
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE FUNCTION sfopt.%s RETURNS %s LANGUAGE C IMMUTABLE PARALLEL SAFE %s AS %L, %L',
                   signature, result, strictness, 'MODULE_PATHNAME', 'sfopt_' || symbol);
    IF signature LIKE '%internal%' THEN
        EXECUTE format('REVOKE EXECUTE ON FUNCTION sfopt.%s FROM PUBLIC', signature);
    END IF;
    EXECUTE format('COMMENT ON FUNCTION sfopt.%s IS %L', signature, 'support function of an aggregate');
END
$$;

CREATE PROCEDURE define_aggregate(signature text, options text, description text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE AGGREGATE sfopt.%s (%s, PARALLEL = SAFE)', signature, options);
    EXECUTE format('COMMENT ON AGGREGATE sfopt.%s IS %L', signature, description);
END
$$;

CALL define_support('count_if_step(bigint, boolean)', 'bigint', 'count_if_step', 'STRICT');
CALL define_support('count_if_inverse(bigint, boolean)', 'bigint', 'count_if_inverse', 'STRICT');
CALL define_aggregate('count_if(boolean)',
    $$STYPE = bigint, INITCOND = 0, SFUNC = count_if_step, COMBINEFUNC = int8pl,
      MSTYPE = bigint, MINITCOND = 0, MSFUNC = count_if_step, MINVFUNC = count_if_inverse$$,
    'number of rows for which the condition is true');

CALL define_support('majority_step(bigint[], boolean)', 'bigint[]', 'majority_step');
CALL define_support('majority_inverse(bigint[], boolean)', 'bigint[]', 'majority_inverse');
CALL define_support('majority_combine(bigint[], bigint[])', 'bigint[]', 'majority_combine', 'STRICT');
CALL define_support('majority_final(bigint[])', 'float8', 'majority_final', 'STRICT');
CALL define_aggregate('majority_ratio(boolean)',
    $$STYPE = bigint[], INITCOND = '{0,0}', SFUNC = majority_step, COMBINEFUNC = majority_combine,
      FINALFUNC = majority_final, MSTYPE = bigint[], MINITCOND = '{0,0}', MSFUNC = majority_step,
      MINVFUNC = majority_inverse, MFINALFUNC = majority_final$$,
    'share of all rows for which the condition is true');

CALL define_support('state_combine(internal, internal)', 'internal', 'state_combine');
CALL define_support('state_serialize(internal)', 'bytea', 'state_serialize', 'STRICT');
CALL define_support('state_deserialize(bytea, internal)', 'internal', 'state_deserialize', 'STRICT');
CALL define_support('pivot_combine(internal, internal)', 'internal', 'pivot_combine');
CALL define_support('pivot_serialize(internal)', 'bytea', 'pivot_serialize', 'STRICT');
CALL define_support('pivot_deserialize(bytea, internal)', 'internal', 'pivot_deserialize', 'STRICT');

DO $$
DECLARE
    kernel_state CONSTANT text := 'STYPE = internal, FINALFUNC_EXTRA, COMBINEFUNC = state_combine, '
                                  'SERIALFUNC = state_serialize, DESERIALFUNC = state_deserialize';
    pivot_state CONSTANT text := 'STYPE = internal, SSPACE = 256, COMBINEFUNC = pivot_combine, '
                                 'SERIALFUNC = pivot_serialize, DESERIALFUNC = pivot_deserialize';
    operation text;
    input text;
    result text;
    args text;
    final text;
BEGIN
    FOR input, result IN
        VALUES ('int2', 'numeric'), ('int4', 'numeric'), ('int8', 'numeric'), ('numeric', 'numeric'),
               ('float4', 'float8'), ('float8', 'float8'), ('interval', 'interval')
    LOOP
        CALL define_support(format('median_step(internal, %s)', input), 'internal', 'median_step');
        CALL define_support(format('median_final(internal, %s)', input), result, 'state_final');
        CALL define_aggregate(format('median(%s)', input), 'SFUNC = median_step, FINALFUNC = median_final, ' || kernel_state,
                              'middle value, or the mean of the middle two');
    END LOOP;

    FOR args, result IN
        VALUES ('anyelement, anycompatible', 'anyelement'), ('anyelement, anycompatible, integer', 'anyarray')
    LOOP
        CALL define_support(format('best_final(internal, %s)', args), result, 'state_final');
        FOREACH operation IN ARRAY '{min,max}'::text[] LOOP
            CALL define_support(format('%s_by_step(internal, %s)', operation, args), 'internal', operation || '_by_step');
            CALL define_aggregate(format('%s_by(%s)', operation, args),
                                  format('SFUNC = %s_by_step, FINALFUNC = best_final, %s', operation, kernel_state),
                                  format('value of the row, or values of the n rows, with the %simum key', operation));
        END LOOP;
    END LOOP;

    FOR operation, input, result IN
        VALUES ('count', NULL, 'int8[]'), ('min', 'anyelement', 'anyarray'), ('max', 'anyelement', 'anyarray')
        UNION ALL
        SELECT name, type, CASE name WHEN 'sum' THEN sum WHEN 'avg' THEN avg ELSE type END || '[]'
        FROM unnest('{sum,avg,min,max}'::text[]) AS name,
             (VALUES ('int2', 'int8', 'numeric'), ('int4', 'int8', 'numeric'), ('int8', 'numeric', 'numeric'),
                     ('numeric', 'numeric', 'numeric'), ('float4', 'float4', 'float8'), ('float8', 'float8', 'float8'))
                 AS types (type, sum, avg)
    LOOP
        args := concat_ws(', ', 'anycompatible', input, 'anycompatiblearray');
        final := concat_ws('_', 'pivot', operation, input, 'final');
        CALL define_support(format('pivot_%s_step(internal, %s)', operation, args), 'internal', format('pivot_%s_step', operation));
        CALL define_support(format('%s(internal%s)', final, CASE WHEN input = 'anyelement' THEN ', ' || args END), result, 'pivot_final');
        CALL define_aggregate(format('pivot_%s(%s)', operation, args),
                              format('%s, SFUNC = pivot_%s_step, FINALFUNC = %s%s',
                                     pivot_state, operation, final, CASE WHEN input = 'anyelement' THEN ', FINALFUNC_EXTRA' END),
                              format('array with the %s for each of the keys', operation));
    END LOOP;
END
$$;

DROP PROCEDURE define_support, define_aggregate;

CREATE FUNCTION pivot_query(source regclass, group_by text[], pivot_on text, aggregate text,
                            value text DEFAULT NULL, keys text[] DEFAULT NULL)
RETURNS text
LANGUAGE C STABLE
AS 'MODULE_PATHNAME', 'sfopt_pivot_query';

COMMENT ON FUNCTION pivot_query IS 'SQL of a pivot with one named column for each key';

