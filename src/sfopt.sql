\echo Use "CREATE EXTENSION sfopt" to load this file. \quit

GRANT USAGE ON SCHEMA sfopt TO PUBLIC;

