/*
 * access.c
 *	  Whose rights and settings sfopt's functions act with.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/objectaddress.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "access.h"
#include "compat.h"

/* The columns are as pull_varattnos() gives them.  NULL asks for the whole table. */
bool
sfopt_may_select(Oid table, const Bitmapset *attributes)
{
	bool allowed = attributes != NULL;

	for (int i = -1; (i = bms_next_member(attributes, i)) >= 0;)
		allowed &= i + FirstLowInvalidHeapAttributeNumber > 0 &&
				   pg_attribute_aclcheck(table, (AttrNumber) (i + FirstLowInvalidHeapAttributeNumber), GetUserId(), ACL_SELECT) == ACLCHECK_OK;
	return allowed || pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK;
}

/* Whoever sees bounds or statistics sees values, and of all rows. */
void
sfopt_check_may_see(Relation table, const Bitmapset *attributes)
{
	Oid oid = RelationGetRelid(table);

	if (!sfopt_may_select(oid, attributes))
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, RelationGetRelationName(table));
	if (check_enable_rls(oid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot describe table \"%s\" to a role that is subject to row security", RelationGetRelationName(table)));
}

/* Call before locking, so that a stranger cannot hold others up. */
void
sfopt_check_owner(Oid relation)
{
	if (!object_ownercheck(RelationRelationId, relation, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(get_rel_relkind(relation)), get_rel_name(relation));
}

/* Lasts until the caller's nesting level of settings ends. */
void
sfopt_set_for_now(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

/*
 * For running code that another role has written.  Settings are undone too when
 * the caller resumes, which must be before the transaction ends.  An abort does it all.
 */
SfoptIdentity
sfopt_become(Oid role)
{
	SfoptIdentity caller;

	GetUserIdAndSecContext(&caller.role, &caller.security);
	SetUserIdAndSecContext(role, caller.security | SECURITY_RESTRICTED_OPERATION);
	caller.settings = NewGUCNestLevel();
	sfopt_set_for_now("search_path", "pg_catalog, pg_temp");
	return caller;
}

void
sfopt_resume(SfoptIdentity caller)
{
	AtEOXact_GUC(false, caller.settings);
	SetUserIdAndSecContext(caller.role, caller.security);
}
