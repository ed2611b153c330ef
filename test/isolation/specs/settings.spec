# Turning sfopt off affects one session, and a rollback turns it on again.

session s1
step s1_off			{ BEGIN; SET sfopt.enabled = off; }
step s1_show		{ SHOW sfopt.enabled; }
step s1_rollback	{ ROLLBACK; }

session s2
step s2_show		{ SHOW sfopt.enabled; }

permutation s1_off s1_show s2_show s1_rollback s1_show
