/*
 * relations.c
 *	  The table and the view behind a materialization.
 *
 * The caller may be a superuser and the relations another role's.  What can run
 * that role's code, as a domain's check does, is done as that role.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "commands/defrem.h"
#include "commands/view.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "access.h"
#include "materialize/relations.h"
#include "materialize/sql.h"
#include "statement.h"

/* Under these a view's text is read back as the same query. */
static const char *const faithful_settings[][2] = {{"DateStyle", "ISO"}, {"IntervalStyle", "postgres"}, {"extra_float_digits", "3"}, {"array_nulls", "on"}, {"transform_null_equals", "off"}, {"xmloption", "content"}, {"standard_conforming_strings", "on"}};

static void
run(const char *sql)
{
	sfopt_execute(sql, NIL);
}

/* DDL acts on the catalogs as they are now, whatever the transaction's snapshot. */
static SfoptRows
read_catalogs(const char *sql, List *arguments)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	SfoptRows rows = sfopt_execute_under(snapshot, NIL, sql, arguments);

	UnregisterSnapshot(snapshot);
	return rows;
}

static void
run_each(SfoptRows commands)
{
	for (uint64 row = 0; row < commands.count; row++)
		run(sfopt_text_field(commands, row, 1));
}

/* The query is parsed by itself, and never becomes part of other SQL. */
Oid
sfopt_create_definition(Oid schema, const char *name, const char *query)
{
	ViewStmt *view = makeNode(ViewStmt);

	view->view = makeRangeVar(get_namespace_name(schema), ChooseRelationName(name, NULL, "definition", schema, false), -1);
	view->query = sfopt_parse_statement(query)->stmt;
	if (!IsA(view->query, SelectStmt))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the query of a materialization must be a SELECT"));
	sfopt_run_utility((Node *) view, query);
	return get_relname_relid(view->view->relname, schema);
}

Oid
sfopt_create_table(Oid schema, const char *name, Oid definition)
{
	const char *spare = ChooseRelationName(name, NULL, "rows", schema, false);
	const char *table = quote_qualified_identifier(get_namespace_name(schema), spare);

	/* A table in a publication needs an identity to be deleted from. */
	run(psprintf("CREATE TABLE %s AS TABLE %s WITH NO DATA", table, sfopt_relation_name(definition)));
	run(psprintf("ALTER TABLE %s REPLICA IDENTITY FULL", table));
	return get_relname_relid(spare, schema);
}

static List *
list_columns(Oid oid)
{
	Relation relation = relation_open(oid, AccessShareLock);
	TupleDesc descriptor = CreateTupleDescCopy(RelationGetDescr(relation));
	List *columns = NIL;

	relation_close(relation, NoLock);
	for (int i = 0; i < descriptor->natts; i++)
		if (!TupleDescAttr(descriptor, i)->attisdropped)
			columns = lappend(columns, TupleDescAttr(descriptor, i));
	return columns;
}

static const char *
column_name(Form_pg_attribute column)
{
	return quote_identifier(NameStr(column->attname));
}

static char *
column_type(Form_pg_attribute column)
{
	char *type = format_type_with_typemod(column->atttypid, column->atttypmod);

	return OidIsValid(column->attcollation) ? psprintf("%s COLLATE %s", type, generate_collation_name(column->attcollation)) : type;
}

/* A column can be added only at the end, so those after a new one are made anew. */
void
sfopt_adapt_table(Oid table, Oid definition)
{
	SfoptIdentity caller = sfopt_become(sfopt_relation_owner(table));
	List *old = list_columns(table);
	char *changes = "";
	ListCell *cell;

	foreach(cell, list_columns(definition))
	{
		Form_pg_attribute wanted = lfirst(cell);

		for (; old != NIL && strcmp(column_name(linitial(old)), column_name(wanted)) != 0; old = list_delete_first(old))
			changes = psprintf("%s, DROP %s", changes, column_name(linitial(old)));
		if (old == NIL)
			changes = psprintf("%s, ADD %s %s", changes, column_name(wanted), column_type(wanted));
		else if (strcmp(column_type(linitial(old)), column_type(wanted)) != 0)
			changes = psprintf("%s, ALTER %s TYPE %s USING NULL", changes, column_name(wanted), column_type(wanted));
		old = list_delete_first(old);
	}
	foreach(cell, old)
		changes = psprintf("%s, DROP %s", changes, column_name(lfirst(cell)));

	/* The old rows would have NULLs, which a domain or a constraint may forbid. */
	if (changes[0] != '\0')
	{
		LockRelationOid(table, AccessExclusiveLock);
		run(psprintf("DELETE FROM ONLY %s", sfopt_relation_name(table)));
		run(psprintf("ALTER TABLE %s %s", sfopt_relation_name(table), changes + 1));
	}
	sfopt_resume(caller);
}

void
sfopt_set_owner(Oid relation, Oid owner)
{
	if (sfopt_relation_owner(relation) != owner)
		run(psprintf("ALTER TABLE %s OWNER TO %s", sfopt_relation_name(relation), quote_identifier(GetUserNameFromId(owner, false))));
}

void
sfopt_rename_relation(Oid relation, const char *name)
{
	run(psprintf("ALTER TABLE %s RENAME TO %s", sfopt_relation_name(relation), quote_identifier(name)));
}

void
sfopt_drop_relation(Oid relation)
{
	run(psprintf("DROP %s %s", get_rel_relkind(relation) == RELKIND_VIEW ? "VIEW" : "TABLE", sfopt_relation_name(relation)));
}

/* What others than the owner may do with relation $1 and its columns. */
#define GRANTS \
	"(SELECT name, privilege_type, is_grantable, CASE WHEN grantee = 0 THEN 'PUBLIC' ELSE grantee::regrole::text END AS role " \
	" FROM pg_class c, LATERAL (SELECT NULL, relacl UNION ALL SELECT attname, attacl FROM pg_attribute WHERE attrelid = c.oid) AS a (name, acl), " \
	"      aclexplode(acl) WHERE c.oid = $1 AND grantee <> relowner) AS grants "

void
sfopt_revoke_grants(Oid relation)
{
	run_each(read_catalogs("SELECT DISTINCT format('REVOKE ALL ON %s FROM %s CASCADE', $1::regclass, role) FROM " GRANTS,
						   list_make1(sfopt_oid_argument(relation))));
}

/* Only the right to read: to write to a view is to write to its source, and a trigger on a table runs as its owner in a refresh. */
static void
copy_grants(Oid from, Oid to)
{
	sfopt_revoke_grants(to);
	run_each(read_catalogs("SELECT format('GRANT SELECT %s ON %s TO %s %s', '(' || quote_ident(name) || ')', $2::regclass, role, "
						   "              CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END) FROM " GRANTS
						   "WHERE privilege_type = 'SELECT' AND (name IS NULL OR name IN (SELECT attname FROM pg_attribute WHERE attrelid = $2))",
						   list_make2(sfopt_oid_argument(from), sfopt_oid_argument(to))));
}

static void
name_reader(void *name)
{
	errposition(0);
	errcontext("view %s, which reads the materialization", (char *) name);
}

/* Gives a view the query that its text now means. */
static void
reread_view(Oid view, const char *text)
{
	ErrorContextCallback context = {error_context_stack, name_reader, sfopt_relation_name(view)};
	SfoptIdentity caller = sfopt_become(sfopt_relation_owner(view));

	error_context_stack = &context;
	StoreViewQuery(view, parse_analyze_fixedparams(sfopt_parse_statement(text), text, NULL, 0, NULL), true);
	CommandCounterIncrement();
	error_context_stack = context.previous;
	sfopt_resume(caller);
}

/* Gives a relation the name of another, and with it the grants and the views that read it. */
void
sfopt_pass_name(Oid from, Oid to)
{
	char *name = get_rel_name(from);
	Oid schema = get_rel_namespace(from);
	int settings = NewGUCNestLevel();
	List *texts = NIL;
	SfoptRows readers;

	for (size_t i = 0; i < lengthof(faithful_settings); i++)
		sfopt_set_for_now(faithful_settings[i][0], faithful_settings[i][1]);
	LockRelationOid(from, AccessExclusiveLock);
	readers = read_catalogs("SELECT DISTINCT ev_class FROM pg_depend d JOIN pg_rewrite w ON w.oid = objid "
							"JOIN pg_class c ON c.oid = ev_class AND relkind = 'v' WHERE classid = 'pg_rewrite'::regclass AND "
							"refclassid = 'pg_class'::regclass AND refobjid = $1 AND ev_class <> $1 AND ev_type = '1' ORDER BY 1",
							list_make1(sfopt_oid_argument(from)));
	for (uint64 row = 0; row < readers.count; row++)
	{
		Oid reader = DatumGetObjectId(sfopt_field(readers, row, 1, NULL));

		LockRelationOid(reader, AccessExclusiveLock);
		texts = lappend(texts, sfopt_text_field(sfopt_execute("SELECT pg_get_viewdef($1)", list_make1(sfopt_oid_argument(reader))), 0, 1));
	}

	copy_grants(from, to);
	if (get_rel_namespace(to) != schema)
		run(psprintf("ALTER TABLE %s SET SCHEMA %s", sfopt_relation_name(to), quote_identifier(get_namespace_name(schema))));
	sfopt_rename_relation(from, ChooseRelationName(name, NULL, "definition", schema, false));
	sfopt_rename_relation(to, name);
	for (uint64 row = 0; row < readers.count; row++)
	{
		Oid reader = DatumGetObjectId(sfopt_field(readers, row, 1, NULL));

		if (reader == to)
			ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION), errmsg("materialization \"%s\" would depend on itself", name));
		if (list_nth(texts, (int) row) == NULL)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE), errmsg("could not serialize access to a view that reads \"%s\"", name));
		reread_view(reader, list_nth(texts, (int) row));
	}
	AtEOXact_GUC(false, settings);
}
