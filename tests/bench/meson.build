mkload = executable('mkload', 'mkload.c')
